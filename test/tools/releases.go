package tools

import (
	"fmt"
	"runtime"
)

const (
	kubernetesVersion = "1.34.3"
	helmVersion       = "4.2.0"
	linterVersion     = "2.12.2"
)

// Release is a program that its makers publish ready-built.
type Release struct {
	name    string
	version string
	// oldest is the oldest version that is taken from PATH.
	oldest      string
	versionArgs []string
	// condaPackage is the conda-forge package that holds the program.
	condaPackage string
	// url is the official download, and checksumURL its published SHA-256.
	url, checksumURL string
	// member is the program's path in the download, if that is a .tar.gz or a .zip.
	member string
}

// Kubernetes returns one of Kubernetes' programs, such as kubectl or kube-apiserver.
func Kubernetes(name string) Release {
	url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", kubernetesVersion, runtime.GOOS, runtime.GOARCH, name)
	release := Release{
		name:         name,
		version:      kubernetesVersion,
		oldest:       "1.31.0", // the chart's kubeVersion
		versionArgs:  []string{"--version"},
		condaPackage: "kubernetes-server",
		url:          url,
		checksumURL:  url + ".sha256",
	}
	if name == "kubectl" {
		release.oldest = "1.33.0" // kubectl supports a server one minor version away.
		release.versionArgs = []string{"version", "--client"}
		release.condaPackage = "kubernetes-client"
	}
	return release
}

// Helm returns Helm's command line.
func Helm() Release {
	platform := runtime.GOOS + "-" + runtime.GOARCH
	url := fmt.Sprintf("https://get.helm.sh/helm-v%s-%s.tar.gz", helmVersion, platform)
	return Release{
		name:         "helm",
		version:      helmVersion,
		oldest:       "3.17.0", // for push --username
		versionArgs:  []string{"version", "--short"},
		condaPackage: "kubernetes-helm",
		url:          url,
		checksumURL:  url + ".sha256",
		member:       platform + "/helm",
	}
}

// Linter returns golangci-lint.
func Linter() Release {
	prefix := fmt.Sprintf("https://github.com/golangci/golangci-lint/releases/download/v%[1]s/golangci-lint-%[1]s-", linterVersion)
	platform := runtime.GOOS + "-" + runtime.GOARCH
	return Release{
		name:         "golangci-lint",
		version:      linterVersion,
		oldest:       linterVersion,
		versionArgs:  []string{"version", "--short"},
		condaPackage: "golangci-lint",
		url:          prefix + platform + ".tar.gz",
		checksumURL:  prefix + "checksums.txt",
		member:       fmt.Sprintf("golangci-lint-%s-%s/golangci-lint", linterVersion, platform),
	}
}
