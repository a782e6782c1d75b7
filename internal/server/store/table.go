package store

import (
	"context"
	"slices"

	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Column is a column of kubectl get, between the name and the age.
type Column[T Object] struct {
	Name        string
	Description string
	// Wide shows the column only under -o wide.
	Wide  bool
	Value func(T) string
}

type table[T Object] []Column[T]

func (t table[T]) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	columns := t.all()
	rows, err := metatable.MetaToTableRow(object, func(item runtime.Object, _ metav1.Object, _, _ string) ([]any, error) {
		cells := make([]any, len(columns))
		for i, column := range columns {
			cells[i] = column.Value(item.(T))
		}
		return cells, nil
	})
	if err != nil {
		return nil, err
	}
	result := &metav1.Table{Rows: rows}
	if list, ok := object.(metav1.ListInterface); ok {
		result.ResourceVersion, result.Continue, result.RemainingItemCount = list.GetResourceVersion(), list.GetContinue(), list.GetRemainingItemCount()
	} else if single, ok := object.(T); ok {
		result.ResourceVersion = single.GetResourceVersion()
	}
	if tableOptions, _ := options.(*metav1.TableOptions); tableOptions != nil && tableOptions.NoHeaders {
		return result, nil
	}
	for _, column := range columns {
		definition := metav1.TableColumnDefinition{Name: column.Name, Type: "string", Description: column.Description}
		if column.Wide {
			definition.Priority = 1
		}
		result.ColumnDefinitions = append(result.ColumnDefinitions, definition)
	}
	result.ColumnDefinitions[0].Format = "name"
	return result, nil
}

// all puts the age after the narrow columns, as Kubernetes' own tables do. A kind may have an Age of its own.
func (t table[T]) all() []Column[T] {
	firstWide := slices.IndexFunc(t, func(c Column[T]) bool { return c.Wide })
	if firstWide < 0 {
		firstWide = len(t)
	}
	name := Column[T]{Name: "Name", Description: "The object's name.", Value: func(o T) string { return o.GetName() }}
	if slices.ContainsFunc(t, func(c Column[T]) bool { return c.Name == "Age" }) {
		return slices.Concat(table[T]{name}, t)
	}
	age := Column[T]{Name: "Age", Description: "The time since the object was created.", Value: func(o T) string {
		return metatable.ConvertToHumanReadableDateType(o.GetCreationTimestamp())
	}}
	return slices.Concat(table[T]{name}, t[:firstWide], table[T]{age}, t[firstWide:])
}
