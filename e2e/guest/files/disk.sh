#!/bin/sh
# Turns a Debian tar file into OUT/disk.img, OUT/vmlinuz and OUT/initrd/, with no loop mount.
set -eu
debian=$1 out=$2 root=$2/root

mkdir -p "$root" "$out/initrd/bin" "$out/initrd/dev" "$out/initrd/disk" "$out/initrd/modules"
tar -C "$root" --xattrs --numeric-owner -xpf "$debian"
kernel=$(ls "$root/usr/lib/modules")
cp "$root/boot/vmlinuz-$kernel" "$out/vmlinuz"
cp "$root/usr/bin/busybox" "$out/initrd/bin/"

# Numbered, so that the initrd loads each after those that it needs.
n=100
for module in $(chroot "$root" modprobe -S "$kernel" -a --show-depends virtio_pci virtio_blk virtio_net crc32c_generic ext4 |
	awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
	n=$((n + 1))
	"$root/usr/bin/busybox" xzcat "$root$module" >"$out/initrd/modules/$n.ko"
done

mke2fs -q -t ext4 -d "$root" "$out/disk.img" 6G
rm -rf "$root"
