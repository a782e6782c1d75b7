// Package manual reads the manual's pages, so that tests can hold them to the product.
package manual

import (
	"io/fs"
	"os"
	"regexp"

	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

// Pages returns the README and each page under docs, by path from the top of the tree.
func Pages() (map[string]string, error) {
	root, err := tools.Root()
	if err != nil {
		return nil, err
	}
	tree := os.DirFS(root)
	pages := map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "docs/*/*.md"} {
		paths, err := fs.Glob(tree, pattern)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			text, err := fs.ReadFile(tree, path)
			if err != nil {
				return nil, err
			}
			pages[path] = string(text)
		}
	}
	return pages, nil
}

// Blocks returns a page's fenced code blocks of one language.
func Blocks(page, language string) []string {
	var blocks []string
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}
