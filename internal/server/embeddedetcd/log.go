package embeddedetcd

import (
	"maps"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

// logger sends etcd's lines to the program's own log, in its format.
func logger(level zapcore.LevelEnabler) *zap.Logger {
	return zap.New(klogCore{LevelEnabler: level})
}

type klogCore struct {
	zapcore.LevelEnabler
	fields []zapcore.Field
}

func (c klogCore) With(fields []zapcore.Field) zapcore.Core {
	return klogCore{c.LevelEnabler, slices.Concat(c.fields, fields)}
}

func (c klogCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c klogCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(encoder)
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		pairs = append(pairs, key, encoder.Fields[key])
	}
	log := klog.Background().WithName("etcd")
	if entry.Level < zapcore.ErrorLevel {
		log.Info(entry.Message, pairs...)
		return nil
	}
	log.Error(nil, entry.Message, pairs...)
	// A fatal entry ends the process next.
	return c.Sync()
}

func (klogCore) Sync() error {
	klog.Flush()
	return nil
}
