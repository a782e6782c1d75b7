package manual

import (
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	link        = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestLinks(t *testing.T) {
	root, rootErr := tools.Root()
	pages, err := Pages()
	if rootErr != nil || err != nil {
		t.Fatal(rootErr, err)
	}
	for name, page := range pages {
		if name != "README.md" && !strings.Contains(pages["README.md"], "("+name+")") {
			t.Errorf("the README doesn't list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			target := name
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			text, err := os.ReadFile(path.Join(root, target))
			if info, statErr := os.Stat(path.Join(root, target)); statErr == nil && info.IsDir() {
				continue
			}
			if err != nil || match[2] != "" && !hasAnchor(string(text), match[2]) {
				t.Errorf("%s: %s leads nowhere", name, match[0][1:])
			}
		}
	}
}
