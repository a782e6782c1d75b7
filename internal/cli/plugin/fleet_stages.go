package plugin

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	canaryStage = "canary"
	noBatches   = "none"
	defaultSoak = 5 * time.Minute
)

// stageFlags are the flags that divide a roll-out into stages.
type stageFlags struct {
	flags                                   *pflag.FlagSet
	canary                                  int32
	canarySelector, canaryNamespaceSelector string
	soak, batchSoak                         time.Duration
	batches                                 string
}

func (f *stageFlags) addFlags(cmd *cobra.Command) {
	f.flags = cmd.Flags()
	f.flags.Int32Var(&f.canary, "canary", 1, "Upgrade `N` instances first. With 0 there is no canary.")
	f.flags.StringVar(&f.canarySelector, "canary-selector", "", "Choose the canary among instances whose labels match this `SELECTOR`.")
	f.flags.StringVar(&f.canaryNamespaceSelector, "canary-namespace-selector", "",
		"Choose the canary in namespaces whose labels match this `SELECTOR`.")
	f.flags.DurationVar(&f.soak, "soak", defaultSoak, "How long the canary, and each batch, must stay Healthy before more follow.")
	f.flags.DurationVar(&f.batchSoak, "batch-soak", 0, "The soak after each batch, if it differs from --soak.")
	f.flags.StringVar(&f.batches, "batches", "10%,30%", "The `SIZES` of the batches, as counts or percents, or none. The rest go last.")
	complete(cmd, "batches", cobra.FixedCompletions([]string{noBatches}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *stageFlags) stages() ([]opsv1alpha1.FleetStage, error) {
	if !f.flags.Changed("batch-soak") {
		f.batchSoak = f.soak
	}
	switch {
	case f.canary < 0:
		return nil, errors.New("--canary can't be negative")
	case f.soak < 0 || f.batchSoak < 0:
		return nil, errors.New("--soak and --batch-soak can't be negative")
	case f.canary == 0 && f.canarySelector+f.canaryNamespaceSelector != "":
		return nil, errors.New("with --canary 0 there is no canary for a selector to choose")
	}
	var stages []opsv1alpha1.FleetStage
	if f.canary > 0 {
		instances, instancesErr := parseSelector("--canary-selector", f.canarySelector)
		namespaces, namespacesErr := parseSelector("--canary-namespace-selector", f.canaryNamespaceSelector)
		if err := errors.Join(instancesErr, namespacesErr); err != nil {
			return nil, err
		}
		stages = append(stages, opsv1alpha1.FleetStage{
			Name: canaryStage, InstanceSelector: instances, NamespaceSelector: namespaces, Count: &f.canary, Soak: asSoak(f.soak),
		})
	}
	if strings.EqualFold(f.batches, noBatches) {
		return stages, nil
	}
	for i, size := range strings.Split(f.batches, ",") {
		digits, isPercent := strings.CutSuffix(strings.TrimSpace(size), "%")
		number, err := strconv.ParseInt(digits, 10, 32)
		if err != nil || number < 1 || isPercent && number > 100 {
			return nil, fmt.Errorf("--batches: %q is no size; give counts from 1 or percents up to 100, such as 5,25%%, or none", size)
		}
		stage := opsv1alpha1.FleetStage{Name: fmt.Sprintf("batch-%d", i+1), Soak: asSoak(f.batchSoak)}
		if isPercent {
			stage.Percent = new(int32(number))
		} else {
			stage.Count = new(int32(number))
		}
		stages = append(stages, stage)
	}
	return stages, nil
}

// asSoak writes a duration as a person would, 5m and not 5m0s. Zero is no soak.
func asSoak(length time.Duration) appsv1alpha1.Duration {
	text := length.String()
	switch {
	case length == 0:
		text = ""
	case length%time.Hour == 0:
		text = strings.TrimSuffix(text, "0m0s")
	case length%time.Minute == 0:
		text = strings.TrimSuffix(text, "0s")
	}
	return appsv1alpha1.Duration(text)
}

// parseSelector reads a selector as kubectl's -l takes it, and returns nil for "". metav1.ParseToLabelSelector lacks !=.
func parseSelector(flag, text string) (*metav1.LabelSelector, error) {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	if len(requirements) == 0 {
		return nil, nil
	}
	operators := map[selection.Operator]metav1.LabelSelectorOperator{
		selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn,
		selection.In:        metav1.LabelSelectorOpIn,
		selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
		selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
	}
	selector := &metav1.LabelSelector{}
	for _, requirement := range requirements {
		key, values := requirement.Key(), requirement.ValuesUnsorted()
		_, isTaken := selector.MatchLabels[key]
		switch operator, known := operators[requirement.Operator()]; {
		case !known:
			return nil, fmt.Errorf("%s: a FleetOperation can't select by < or >; use =, !=, in or notin", flag)
		case operator == metav1.LabelSelectorOpIn && len(values) == 1 && !isTaken:
			selector.MatchLabels = labels.Merge(selector.MatchLabels, labels.Set{key: values[0]})
		default:
			selector.MatchExpressions = append(selector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: values})
		}
	}
	return selector, nil
}
