package tools

import (
	"archive/zip"
	"bytes"
	"testing"
	"testing/fstest"
)

func TestExtractReadsZip(t *testing.T) {
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	if err := files.AddFS(fstest.MapFS{"linux/tool": {Data: []byte("program")}}); err != nil {
		t.Fatal(err)
	}
	if err := files.Close(); err != nil {
		t.Fatal(err)
	}
	if got, err := extract(archive.Bytes(), "linux/tool"); string(got) != "program" {
		t.Errorf("got %q, %v", got, err)
	}
}
