package docker

import (
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestSELinuxIsFlaggedUntilLabelsAreOff(t *testing.T) {
	if check := checkSELinux(securityOptions(Options{})); check.Status != proto.CheckWarning || !strings.Contains(check.Hint, "selinux_labels = false") {
		t.Errorf("with labels: %+v", check)
	}
	if check := checkSELinux(securityOptions(Options{NoSELinuxLabels: true})); check.Status != proto.CheckOK {
		t.Errorf("without: %+v", check)
	}
}
