package helm

import "fmt"

// An upgrade may change only values. Its messages then speak of values, as a version would suggest that another had run.

func (u *upgrade) changesVersion() bool {
	return u.parameters.TargetVersion != "" && u.parameters.TargetVersion != u.FromVersion
}

// describeFormer names what a rollback returns to.
func (u *upgrade) describeFormer() string {
	if u.changesVersion() {
		return "version " + u.FromVersion
	}
	return "its former values"
}

// describeNew names what the upgrade asks for.
func (u *upgrade) describeNew() string {
	switch {
	case u.changesNothing():
		return "the version and values that it already had"
	case u.changesVersion():
		return "version " + u.parameters.TargetVersion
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
