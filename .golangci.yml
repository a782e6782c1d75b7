version: "2"

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      # Each rule lists all that a layer may import from this project, lowest layer first.
      # A path that ends in "$" allows that package alone. docs/architecture.md lists the layers.
      rules:
        renderer:
          list-mode: lax
          files: ["$all", "!$test", "!**/cmd/controller/**", "!**/internal/application/chartplan/renderer/**"]
          deny:
            - pkg: github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan/renderer
              desc: only the controller's program may link Helm's template engine
        input:
          list-mode: lax
          files: ["**/internal/input/**", "!$test"]
          deny: &project
            - pkg: github.com/vworkspace-io/vworkspace-apiserver/
              desc: imports point one way, see docs/architecture.md
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1$
        apis:
          list-mode: lax
          files: ["**/pkg/apis/**", "**/pkg/generated/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/
        base:
          list-mode: lax
          files: ["**/internal/base/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
        decisions:
          list-mode: lax
          files: ["**/internal/policy/**", "**/internal/flux/**", "!$test", "!**/internal/policy/*/**"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
        policy-subpackages:
          list-mode: lax
          files: ["**/internal/policy/*/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
        engine-contract:
          list-mode: lax
          files: ["**/internal/engines/**", "!$test", "!**/internal/engines/*/**"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
        steps:
          list-mode: lax
          files: ["**/internal/steps/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/engines$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
            - github.com/vworkspace-io/vworkspace-apiserver/internal/steps
        application-and-pods:
          list-mode: lax
          files: ["**/internal/application/**", "**/internal/pods/**", "!$test", "!**/*test/*.go"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
            - github.com/vworkspace-io/vworkspace-apiserver/internal/flux
            - github.com/vworkspace-io/vworkspace-apiserver/internal/engines$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/steps
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/pods/
        engines:
          list-mode: lax
          files: ["**/internal/engines/*/**", "!$test", "!**/internal/engines/all/**"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
            - github.com/vworkspace-io/vworkspace-apiserver/internal/flux
            - github.com/vworkspace-io/vworkspace-apiserver/internal/engines$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/steps
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/pods/
        admission:
          list-mode: lax
          files: ["**/internal/admission/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
            - github.com/vworkspace-io/vworkspace-apiserver/internal/engines$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/flux
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/admission/
        server:
          list-mode: lax
          files: ["**/internal/server/**", "**/pkg/registry/**", "**/pkg/apiserver/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
            - github.com/vworkspace-io/vworkspace-apiserver/internal/engines$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/engines/all$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/flux
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/archive$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/keptplan$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/pods/keptlog$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/admission/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/server/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/registry/
        controller:
          list-mode: lax
          files: ["**/internal/controller/**", "**/pkg/controllers/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
            - github.com/vworkspace-io/vworkspace-apiserver/internal/flux
            - github.com/vworkspace-io/vworkspace-apiserver/internal/engines$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/pods/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/controller/
        cli:
          list-mode: lax
          files: ["**/internal/cli/**", "!$test"]
          deny: *project
          allow:
            - github.com/vworkspace-io/vworkspace-apiserver/internal/base/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/input/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/
            - github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/
            - github.com/vworkspace-io/vworkspace-apiserver/internal/policy
            - github.com/vworkspace-io/vworkspace-apiserver/internal/flux
            - github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle$
            - github.com/vworkspace-io/vworkspace-apiserver/internal/cli/

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
