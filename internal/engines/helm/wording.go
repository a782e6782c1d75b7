package helm

import "fmt"

// An upgrade may change only values. Its messages then speak of values, as a version would suggest that another had run.

func (u *upgrade) changesVersion() bool {
	return u.legVersion() != u.FromVersion
}

// unchanged says how things are left if the leg in hand writes nothing.
func (u *upgrade) unchanged() string {
	if u.hasReachedStop() {
		return "The instance stays at " + u.describeFormer()
	}
	return "The instance is unchanged"
}

// describeFormer names what a rollback returns to.
func (u *upgrade) describeFormer() string {
	switch {
	case u.hasReachedStop():
		return fmt.Sprintf("version %s (the last stop that it reached on the way to %s)", u.FromVersion, u.ToVersion)
	case u.changesVersion():
		return "version " + u.FromVersion
	}
	return "its former values"
}

// describeNew names what the leg in hand asks for.
func (u *upgrade) describeNew() string {
	switch {
	case u.changesNothing():
		return "the version and values that it already had"
	case u.changesVersion():
		return "version " + u.legVersion()
	}
	return "the new values"
}

// describeOthers names what someone else has made of the instance.
func (u *upgrade) describeOthers() string {
	if version := u.run.Target.Spec.Chart.Version; u.changesVersion() || version != u.FromVersion {
		return "version " + version
	}
	return "other values"
}

func (u *upgrade) describeSuccess() string {
	target := u.run.Target
	switch {
	case target.Spec.Stopped:
		return fmt.Sprintf("ApplicationInstance %s has %s deployed, and has since been stopped through spec.stopped", target.Name, u.describeNew())
	case u.changesVersion():
		return fmt.Sprintf("ApplicationInstance %s is Ready at %s", target.Name, u.describeNew())
	}
	return fmt.Sprintf("ApplicationInstance %s is Ready with %s", target.Name, u.describeNew())
}

// describeWritten names what the upgrade's writes change.
func (u *upgrade) describeWritten() string {
	if u.run.Target.Status.HeldEdit != nil {
		return "release"
	}
	return "spec"
}
