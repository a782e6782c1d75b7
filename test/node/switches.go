package node

import "fmt"

// chooseAddOns reads the environment variables that switch add-ons off.
func chooseAddOns(getenv func(string) string) ([]addOn, error) {
	var chosen []addOn
	noStorage := getenv("NODE_CSI") == "0"
	for _, s := range []struct {
		variable     string
		addOn        addOn
		needsStorage bool
	}{
		{"NODE_ARGO", &argo{}, false},
		{"NODE_CSI", &csi{}, false},
		{"NODE_VELERO", &velero{}, true},
		{"NODE_VOLSYNC", &volsync{}, true},
	} {
		switch value := getenv(s.variable); {
		case value != "" && value != "0" && value != "1":
			return nil, fmt.Errorf("%s is %q: set it to 0 or 1", s.variable, value)
		case value == "1" && s.needsStorage && noStorage:
			return nil, fmt.Errorf("%s=1 needs volumes: unset NODE_CSI", s.variable)
		case value != "0" && (!s.needsStorage || !noStorage):
			chosen = append(chosen, s.addOn)
		}
	}
	return chosen, nil
}
