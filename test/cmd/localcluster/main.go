// Command localcluster runs the local cluster in the foreground. It is what make run runs.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
)

func main() {
	options := cluster.Options{Progress: os.Stdout}
	flag.StringVar(&options.Dir, "dir", ".run", "the directory that keeps the cluster's state")
	flag.Func("without", "components to leave out, with commas: "+strings.Join(cluster.Optional(), ", "), func(list string) error {
		options.Without = strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
		return nil
	})
	flag.BoolVar(&options.Node, "node", false, "add a real node and the engines; needs Linux and root")
	underMake := flag.Bool("under-make", false, "stop when the parent process is interrupted or ends")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if *underMake {
		ctx = followParent(ctx)
	}
	err := run(ctx, options)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, options cluster.Options) error {
	withExample := len(options.Without) == 0
	if withExample {
		options.AddOns = append(options.AddOns, applyExample)
	}
	c, err := cluster.Start(ctx, options)
	if err != nil {
		return err
	}
	defer c.Stop()

	c.Say("\nThe cluster is ready. In another terminal:\n\n  . %s", cluster.ShellQuote(c.Path("env")))
	if withExample {
		c.Say("%s", suggestions)
	}
	c.Say("\nLogs are in %s. Press Ctrl-C to stop.", c.Path("logs"))

	health := c.Processes.Health()
	select {
	case <-ctx.Done():
		c.Say("Stopping")
		return nil
	case <-health.Done():
		return context.Cause(health)
	}
}
