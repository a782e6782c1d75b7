// Command fetch gets programs ahead of their use. "fetch cluster" gets all
// that the local cluster runs, and "fetch node" what a node adds;
// "fetch golangci-lint" prints that program's path.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

func main() {
	if err := run(strings.Join(os.Args[1:], " ")); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(what string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cache, err := tools.Open(os.Stderr)
	if err != nil {
		return err
	}
	switch what {
	case "cluster":
		_, err := cluster.Fetch(ctx, cache, nil)
		return err
	case "node":
		_, err := node.Prepare(ctx, cache)
		return err
	case "golangci-lint":
		path, err := cache.Find(ctx, tools.Linter())
		if err != nil {
			return err
		}
		_, err = fmt.Println(path)
		return err
	default:
		return errors.New("usage: fetch cluster|node|golangci-lint")
	}
}
