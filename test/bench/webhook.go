package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/test/bench/baseline"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
	"github.com/vworkspace-io/vworkspace-apiserver/test/tools"
)

const (
	webhook         = "webhook"
	webhookProfiles = "webhook-profiles"
)

// startBaseline adds the CRDs and their webhook. checkRules shows that it is called.
func (s *site) startBaseline(ctx context.Context) error {
	if err := baseline.Install(ctx, s.Cluster); err != nil {
		return err
	}
	program, err := s.Tools.Own(ctx, tools.Source{Name: "baseline-webhook", Package: "./test/bench/baseline/webhook"})
	if err != nil {
		return err
	}
	port, err := s.ReservePort(webhook)
	if err != nil {
		return err
	}
	if _, err := s.ReservePort(webhookProfiles); err != nil {
		return err
	}
	if _, err := s.ServingFlags(webhook); err != nil {
		return err
	}
	err = s.Processes.Start(ctx, process.Service{Name: webhook, Command: process.Command{
		Path: program, Env: []string{"KUBECONFIG=" + s.KubeconfigPath()},
		Args: []string{"-port=" + strconv.Itoa(port), "-cert-dir=" + s.Path("pki"), "-pprof=" + s.Addr(webhookProfiles)},
	}})
	if err != nil {
		return err
	}
	return s.Apply(ctx, render("webhook.yaml", struct{ Address, CA string }{s.Addr(webhook), base64.StdEncoding.EncodeToString(s.CA.Cert)}))
}

// checkRules fails unless a design refuses what our validation and each of our look-ups refuse. Instance 0 must exist.
func (s *site) checkRules(ctx context.Context, p population) error {
	loose, forbidden, twin, ungated := p.instance(-1, 0), p.instance(-1, 0), p.instance(0, 0), p.instance(-1, 0)
	loose.Spec.Chart.Version, forbidden.Spec.Chart.Version = "6.x", "6.5.0"
	loose.Namespace, loose.Spec.Release.Namespace = twin.Namespace, twin.Namespace
	forbidden.Namespace, forbidden.Spec.Release.Namespace = twin.Namespace, twin.Namespace
	ungated.Namespace, ungated.Spec.Release.Namespace = "default", "default"
	twin.Name = "twin"
	misspelt := p.operation(0, "misspelt")
	misspelt.Spec.Parameters.Raw = []byte(`{"image":"tools","comand":["true"]}`)
	for want, r := range map[string]request{
		"spec.chart.version": {path: p.instances(0), body: encode(loose)},
		"forbid":             {path: p.instances(0), body: encode(forbidden)},
		"already used":       {path: p.instances(0), body: encode(twin)},
		"managed-by":         {path: collection(p.apps, "default", "applicationinstances"), body: encode(ungated)},
		"comand":             {path: p.operations(0), body: encode(misspelt)},
	} {
		r.method, r.path = http.MethodPost, r.path+"?dryRun=All"
		err := process.Await(ctx, "the rules of "+p.name, func(ctx context.Context) error {
			if err := s.users[0].send(ctx, r); err == nil || !strings.Contains(err.Error(), want) {
				return fmt.Errorf("want a refusal with %q, got: %w", want, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
