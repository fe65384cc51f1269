package session

import (
	"strings"
	"testing"
)

func TestNestedShellNotice(t *testing.T) {
	for advice, texts := range map[string][]string{
		"--user": {
			"su", "su - dev", "su dev\n", "su -l -s /bin/bash dev", "/bin/su 'dev'", "cd /tmp && su - dev && whoami", "su - dev # switch", "exec su - dev",
			"sudo -i", "sudo -s", "sudo su", "sudo su - dev", "sudo -iu dev", "sudo -u dev -i", "sudo -udev bash", "sudo --user dev --login", "runuser -l dev",
			"ls | wc -l; su dev", "su \\\n dev",
		},
		"source it": {"bash", "export B=2; cd /usr; exec bash", "exec /bin/bash -l", "poetry shell"},
		"": {
			"", "echo hi", "su - dev -c whoami", "su dev script.sh", "su --help", "sudo ls", "sudo -u dev whoami", "sudo -i whoami", "sudo -v", "sudo -u", "sudo",
			"echo whoami | su - dev", "curl x |\n bash", "su dev <script", "su dev <<E\nwhoami\nE", "cat >f <<E\nsu dev\nE", "echo 'a; su dev'", `echo "\"; bash"`,
			"# su dev", "echo su", "bash script.sh", "bash -c true", "bash --version", "runuser -u dev -- id", "exec", "exec >log", "poetry install",
		},
	} {
		for _, text := range texts {
			if got := nestedShellNotice(text); !strings.Contains(got, advice) || advice == "" && got != "" {
				t.Errorf("%q has the notice %q, want one with %q", text, got, advice)
			}
		}
	}
}

func FuzzNestedShellNotice(f *testing.F) {
	f.Add("sudo -iu dev # x\nsu - 'a\\' | bash \\")
	f.Fuzz(func(t *testing.T, text string) {
		if got := nestedShellNotice("echo " + quote(text)); got != "" {
			t.Errorf("quoted text has the notice %q", got)
		}
		if got := nestedShellNotice(text); len(got) > 1<<10 {
			t.Errorf("the notice has %d bytes", len(got))
		}
	})
}
