package plugin

import (
	"errors"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	kubescheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	"github.com/vworkspace-io/vworkspace-apiserver/pkg/generated/clientset/versioned/scheme"
)

// output is the flag -o.
type output string

func (o *output) String() string { return string(*o) }
func (*output) Type() string     { return "format" }

// Set refuses an unknown format at once, so that no command fails after it has written.
func (o *output) Set(format string) error {
	*o = output(format)
	_, err := o.flags("").ToPrinter()
	if genericclioptions.IsNoCompatiblePrinterError(err) {
		return errors.New("choose yaml, json, name, jsonpath=... or go-template=... as the format")
	}
	return err
}

func (o *output) addFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(o, "output", "o", "Print as yaml, json, name, jsonpath=... or go-template=...")
	complete(cmd, "output", cobra.FixedCompletions([]string{"yaml", "json", "name"}, cobra.ShellCompDirectiveNoFileComp))
}

func (o *output) flags(verb string) *genericclioptions.PrintFlags {
	return genericclioptions.NewPrintFlags(verb).WithDefaultOutput(string(*o))
}

// print writes an object in the format. Without one it writes the object's name and the verb.
func (s *session) print(format output, verb string, object runtime.Object) error {
	printable, err := toUnstructured(object)
	if err != nil {
		return err
	}
	return format.write(s.streams.Out, verb, printable)
}

func asObjects[T runtime.Object](typed []T) []runtime.Object {
	objects := make([]runtime.Object, len(typed))
	for i, object := range typed {
		objects[i] = object
	}
	return objects
}

// printList writes objects as the List that kubectl get would.
func (s *session) printList(format output, objects []runtime.Object) error {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind("List")
	for _, object := range objects {
		item, err := toUnstructured(object)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, *item)
	}
	return format.write(s.streams.Out, "", list)
}

func (o *output) write(out io.Writer, verb string, object runtime.Unstructured) error {
	printer, err := o.flags(verb).ToPrinter()
	if err != nil {
		return err
	}
	return printer.PrintObj(object, out)
}

// toUnstructured gives printers what kubectl gives them. From a typed object, jsonpath rounds 64-bit integers.
func toUnstructured(object runtime.Object) (*unstructured.Unstructured, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	if runtime.IsNotRegisteredError(err) {
		kinds, _, err = kubescheme.Scheme.ObjectKinds(object)
	}
	if err != nil {
		return nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(kinds[0])
	// A manifest that was never sent has an empty status, which is only noise.
	if status, _, _ := unstructured.NestedMap(content, "status"); len(status) == 0 {
		delete(content, "status")
	}
	return converted, nil
}

// prose returns where words for people go: with -o, standard output holds the object alone.
func (s *session) prose(format output) *terminal.Screen {
	if format != "" {
		return s.errOut
	}
	return s.out
}
