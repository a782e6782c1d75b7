package embeddedetcd

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func TestRefusesDamagedFiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const keys = 300
	serving(t, dir, func(_ *Server, client *clientv3.Client) {
		for i := range keys {
			_, err := client.Put(t.Context(), fmt.Sprintf("key-%03d", i), strings.Repeat("x", 500))
			check(t, err)
		}
	})
	logs, err := filepath.Glob(filepath.Join(dir, storeDir, "member", "wal", "*.wal"))
	check(t, err)
	database, log := filepath.Join(dir, storeDir, "member", "snap", "db"), logs[0]
	middle := func(content []byte) int { return bytes.Index(content, []byte("key-150")) }
	cut := func(content []byte) []byte { return content[:middle(content)] }
	empty := func([]byte) []byte { return []byte{} }
	garbage := func(content []byte) []byte { return bytes.Repeat([]byte("?"), len(content)) }
	// Freed pages hold copies, so each page with the key is hit.
	overwrite := func(with byte) func([]byte) []byte {
		return func(content []byte) []byte {
			for middle(content) >= 0 {
				copy(content[middle(content)/4096*4096:], bytes.Repeat([]byte{with}, 4096))
			}
			return content
		}
	}
	for name, tc := range map[string]struct {
		file   string
		damage func([]byte) []byte
	}{
		"an empty database":           {database, empty},
		"a database cut short":        {database, cut},
		"another file for a database": {database, garbage},
		"a page of zeros":             {database, overwrite(0)},
		"a page of garbage":           {database, overwrite('?')},
		"an empty log":                {log, empty},
		"a log cut short":             {log, cut},
		"another file for a log":      {log, garbage},
		"zeros in the log":            {log, overwrite(0)},
		"a flipped bit in the log":    {log, func(content []byte) []byte { content[middle(content)+20] ^= 1; return content }},
	} {
		t.Run(name, func(t *testing.T) {
			whole := head(t, tc.file)
			damaged := tc.damage(bytes.Clone(whole))
			check(t, os.WriteFile(tc.file, damaged, 0o600))
			defer func() { check(t, os.WriteFile(tc.file, whole, 0o600)) }()
			server, err := Start(t.Context(), dir, testQuota)
			if err == nil {
				check(t, server.Close())
			}
			if !strings.Contains(fmt.Sprint(err), "is damaged") || !bytes.Equal(head(t, tc.file), damaged) {
				t.Errorf("got %v; want a refusal that leaves the file alone", err)
			}
		})
	}

	// A crash can tear the log's last record.
	whole := bytes.TrimRight(head(t, log), "\x00")
	torn := append(append(whole, make([]byte, -len(whole)&7)...), 200, 0, 0, 0, 0, 0, 0, 0, 8, 2, 16)
	check(t, os.WriteFile(log, torn, 0o600))
	serving(t, dir, func(_ *Server, client *clientv3.Client) {
		response, err := client.Get(t.Context(), "key-", clientv3.WithPrefix(), clientv3.WithCountOnly())
		if err != nil || response.Count != keys {
			t.Errorf("after a torn write: %v, %v", response, err)
		}
	})
}

// head leaves out most of the zeros that fill a log.
func head(t *testing.T, path string) []byte {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	defer func() { check(t, file.Close()) }()
	content, err := io.ReadAll(io.LimitReader(file, 2*mebibyte))
	check(t, err)
	return content
}
