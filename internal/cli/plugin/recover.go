package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/recovery"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
)

type recoverFlags struct {
	writeFlags
	recovery.Request
	from                    string
	all, allNamespaces, yes bool
}

func (s *session) recovery() *cobra.Command {
	var f recoverFlags
	cmd := &cobra.Command{
		Use:   "recover (NAME | --all [-A]) [flags]",
		Short: "Bring back a deleted instance, a lost namespace or a lost cluster",
		Long: `Bring back a deleted instance, a lost namespace or a lost cluster from the newest backups.

It shows its plan, asks, and then writes the namespaces, the instances and their Backup schedules.
Data, values and Secrets come back as each instance starts. After an interruption, run it again.

A lost namespace takes an administrator. The exit status is 1 if an application stays lost.`,
		Example: `  # Undo the deletion of an instance
  kubectl vworkspace recover blog --wait

  # A deleted namespace, with all of its applications
  kubectl vworkspace recover --all -n team --wait

  # Everything, on a new cluster whose StorageClass has another name
  kubectl vworkspace recover --all -A --storage-class-mapping standard=fast --wait

  # Only show the plan
  kubectl vworkspace recover --all -A --dry-run`,
		ValidArgsFunction: s.completeBackedUp,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.all, "all", false, "Recover every instance of the namespace that is missing.")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "With --all, do so for every lost namespace.")
	flags.StringVar(&f.from, "from", latest, "With NAME, the restore `POINT` to start from.")
	addClassesFlag(cmd, &f.Classes)
	flags.BoolVar(&f.AnnotateExisting, "annotate-existing", false, "Give a namespace that exists the backups of a former one of its name.")
	flags.StringVar((*string)(&f.FormerUID), "former-uid", "",
		"The `UID` of the former namespace, where several had its name. By default the last.")
	flags.StringVar(&f.ClusterID, "from-cluster", "", "Take only the backups of the cluster with this clusterId, its `ID`.")
	flags.BoolVar(&f.IncludeDeleted, "include-deleted", false, "With --all, also recover what seems to have been deleted on purpose.")
	flags.BoolVar(&f.OverrideCatalog, "override-catalog", false, "Use your right to install versions that the catalog no longer allows.")
	flags.BoolVarP(&f.yes, "yes", "y", false, "Don't ask first.")
	f.addFlags(cmd, "the applications are Ready")
	complete(cmd, "from", s.completePoints)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.readArguments(args); err != nil {
			return usageError(cmd, err)
		}
		if err := s.connect(); err != nil {
			return err
		}
		if !f.allNamespaces {
			f.Namespace = s.namespace
		}
		return s.runRecovery(cmd.Context(), &f)
	}
	return cmd
}

func (f *recoverFlags) readArguments(args []string) (err error) {
	isNamed := len(args) == 1 && args[0] != ""
	switch {
	case f.all && len(args) > 0 || !f.all && !isNamed:
		return errors.New("give either the name of one ApplicationInstance, or --all")
	case f.allNamespaces && !f.all:
		return errors.New("-A needs --all; for one instance, name its namespace with -n")
	case f.all && f.from != latest:
		return errors.New("--from names the point of one instance; give its name instead of --all")
	case f.all:
		return nil
	}
	if f.Instance, err = anInstance().name(args[0]); err == nil {
		f.Point, err = pointName(f.from)
	}
	return err
}

func (s *session) runRecovery(ctx context.Context, f *recoverFlags) error {
	cluster := recovery.Cluster{Client: s.client, Kube: s.kube, Clock: s.clock}
	plan, err := cluster.Plan(ctx, f.Request)
	if err != nil {
		return err
	}
	if len(plan.Applications)+len(plan.Omissions)+plan.Present == 0 {
		return s.nothingToRecover(f)
	}
	if f.dryRun != dryRunClient {
		s.noteWarnings(ctx, plan)
	}
	screen := s.prose(f.output)
	page := screen.NewPage()
	plan.Render(page, s.place(), s.clock.Now())
	screen.Print(page)

	var lost []string
	for _, omission := range plan.Omissions {
		if omission.IsFailure {
			lost = append(lost, omission.Subject)
		}
	}
	objects := plan.Objects()
	if len(objects) == 0 {
		screen.Say(terminal.Plain, "There is nothing to write.")
	} else if f.dryRun == "" && !f.yes {
		if err := s.confirm("Write these objects?"); err != nil {
			return err
		}
	}
	fail := func(application recovery.Application, err error) {
		lost = append(lost, application.String())
		s.errOut.Say(terminal.Bad, "%s is not recovered:", application)
		s.in(application.Instance.Namespace).report(err)
	}
	if f.dryRun != dryRunClient {
		var written []recovery.Application
		objects, written = s.writeRecovery(ctx, f, recovery.Writer{Cluster: cluster, Options: f.createOptions(), Failed: fail}, plan)
		if f.waits() {
			if err := s.awaitRecovered(ctx, &f.writeFlags, written, fail); err != nil {
				return err
			}
		}
	}
	if f.output != "" {
		err = s.printList(f.output, objects)
	}
	if slices.Sort(lost); len(lost) > 0 {
		return withHint(errors.Join(err, fmt.Errorf("not recovered: %s", strings.Join(slices.Compact(lost), ", "))),
			"The causes are above. Once they are mended, the same command goes on where this one stopped.")
	}
	return err
}

// noteWarnings adds to a plan what the server says of each instance that it can try already, such as the claims that will be replaced.
func (s *session) noteWarnings(ctx context.Context, plan *recovery.Plan) {
	for i := range plan.Applications {
		application, t := &plan.Applications[i], &trial{}
		namespace := application.Instance.Namespace
		if application.Exists || application.Point.Namespace != namespace {
			continue
		}
		options := (&writeFlags{dryRun: dryRunServer}).createOptions()
		if _, err := s.in(namespace).instances().Create(context.WithValue(ctx, trialKey{}, t), application.Instance, options); err != nil {
			application.Notes = append(application.Notes, "the server would refuse it: "+err.Error())
		}
		for _, warning := range t.warnings {
			application.Notes = append(application.Notes, strings.TrimPrefix(warning, "spec.restoreFrom: "))
			s.warned.Store(warning, true)
		}
	}
}

func (s *session) nothingToRecover(f *recoverFlags) error {
	list := "To list all that there is: " + s.place().Kubectl("get restorepoints -A")
	if f.allNamespaces {
		return withHint(errors.New("no restore point fits"), "On a new cluster they appear once Velero has read its bucket. %s", list)
	}
	subject := "namespace " + f.Namespace
	if f.Instance != "" {
		subject = f.Instance + " in " + subject
	}
	return withHint(fmt.Errorf("no restore point of %s fits", subject), "Only an administrator sees those of a lost namespace. %s", list)
}

// writeRecovery returns the objects that were written, and the applications that are complete.
func (s *session) writeRecovery(
	ctx context.Context, f *recoverFlags, writer recovery.Writer, plan *recovery.Plan,
) (objects []runtime.Object, written []recovery.Application) {
	writer.Wrote = func(verb string, object runtime.Object) {
		objects = append(objects, object)
		if printable, err := toUnstructured(object); err == nil {
			name := strings.TrimPrefix(printable.GetNamespace()+"/"+printable.GetName(), "/")
			s.prose(f.output).Say(terminal.Plain, "%s %s %s", printable.GetKind(), name, f.verb(verb))
		}
	}
	written = writer.Write(ctx, plan)
	if f.dryRun == dryRunServer && len(plan.Namespaces) > 0 {
		s.warn("the server can't try an instance before its namespace has the restore point, so it has tried only those namespaces")
	}
	return objects, written
}

// awaitRecovered follows the applications one after the other, while all of them are being restored. Only Ctrl-C ends it early.
func (s *session) awaitRecovered(
	ctx context.Context, w *writeFlags, applications []recovery.Application, fail func(recovery.Application, error),
) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	screen, deadline := s.prose(w.output), s.clock.Now().Add(w.timeout)
	for _, application := range applications {
		there, name := s.in(application.Instance.Namespace), application.Instance.Name
		limit, g := *w, there.restoration(name)
		if w.timeout > 0 {
			limit.timeout = max(deadline.Sub(s.clock.Now()).Round(time.Second), time.Second)
		}
		screen.Say(terminal.Bold, "%s:", application)
		instance, err := there.instances().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			instance, err = await(ctx, there, screen, &limit, instance, g)
		}
		if err == nil {
			err = g.finish(ctx, screen, &limit, instance)
		}
		if ctx.Err() != nil {
			return withHint(context.Cause(ctx), "The restores go on. To follow them, run the same command again.")
		}
		if err != nil {
			fail(application, err)
		}
	}
	return nil
}
