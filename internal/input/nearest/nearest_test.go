package nearest

import (
	"strings"
	"testing"
)

func TestOf(t *testing.T) {
	choices := strings.Fields("pvc scope ttl image path targetVersion deadline backupName backupFirst inPlace env")
	for word, want := range map[string]string{
		"pcv": "pvc", "pvcs": "pvc", "pvcName": "pvc", "imgae": "image", "pth": "path", "TTL": "ttl", "in_place": "inPlace", "daedline": "deadline",
		"targetVerison": "targetVersion", "version": "targetVersion", "backupNmae": "backupName", "backup": "backupName",
		"quiesce": "", "force": "", "tag": "", "e": "", "": "", "host": "", "replace": "inPlace", "timeout": "", "rget": "", "namespace": "",
		"image" + strings.Repeat("e", 1000): "",
	} {
		if got := Of(word, choices); got != want {
			t.Errorf("%.20q: got %q, want %q", word, got, want)
		}
	}
}
