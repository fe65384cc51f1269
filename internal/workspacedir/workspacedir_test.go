package workspacedir

import (
	"errors"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestCheck(t *testing.T) {
	for dir := range strings.FieldsSeq("/workspace /testbed /app /root /home/dev /tmp /opt/task /usr/src/app /var/www/html /library /etcd /var/lib/task") {
		if err := Check(dir); err != nil {
			t.Error(err)
		}
	}
	for dir := range strings.FieldsSeq("/ /etc /etc/nginx /usr /usr/local /usr/lib/python3 /lib64 /var /var/log /var/log/bulkhead/x /proc/1 /dev/shm /.bulkhead") {
		if err := Check(dir); !errors.Is(err, proto.CodeInvalidRequest) {
			t.Errorf("%s gave %v", dir, err)
		}
	}
}
