# The .deb and .rpm packages. `make dist` sets the variables.
name: bulkhead
version: ${VERSION}
arch: ${ARCH}
section: admin
maintainer: The Bulkhead project
homepage: https://github.com/bulkhead-sandbox/bulkhead
license: Apache-2.0
description: |-
  Sandboxes for untrusted commands that recover by themselves
  Bulkhead runs commands in containers, brings a sandbox back after a crash or
  a reboot with its workspace intact, and names the cause of each failure.

depends: [systemd]

contents:
  - {src: "${STAGE}/usr", dst: /usr, type: tree, expand: true}
  - src: supervisor/packaging/config.toml
    dst: /etc/bulkhead/config.toml
    type: config|noreplace
    file_info: {mode: 0644}
  - {src: LICENSE, dst: /usr/share/doc/bulkhead/copyright, packager: deb}
  # Debian's zsh does not look in site-functions.
  - {src: /usr/share/zsh/site-functions/_bulkhead, dst: /usr/share/zsh/vendor-completions/_bulkhead, type: symlink, packager: deb}

scripts:
  postinstall: supervisor/packaging/scripts/postinstall.sh
  preremove: supervisor/packaging/scripts/preremove.sh
  postremove: supervisor/packaging/scripts/postremove.sh

overrides:
  deb:
    recommends: [docker.io | docker-ce]
  rpm:
    recommends: [(moby-engine or docker-ce)]
