package claims

import (
	"encoding/json"
	"errors"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// plainSize is a quantity with a short exponent. Parsing one such as 1e-999999999 would take hours.
var plainSize = regexp.MustCompile(`^"?[0-9]{1,24}(\.[0-9]{1,9})?([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?"?$`)

// claimRecords are the claims of a Record, which may be forged.
type claimRecords []ClaimRecord

// UnmarshalJSON refuses a size that no claim has.
func (c *claimRecords) UnmarshalJSON(data []byte) error {
	var records []struct {
		ClaimRecord
		Size checkedSize `json:"size"`
	}
	if err := json.Unmarshal(data, &records); err != nil {
		return err
	}
	*c = nil
	for _, record := range records {
		record.ClaimRecord.Size = record.Size.quantity
		*c = append(*c, record.ClaimRecord)
	}
	return nil
}

type checkedSize struct {
	quantity resource.Quantity
}

func (s *checkedSize) UnmarshalJSON(data []byte) error {
	if !plainSize.Match(data) {
		return errors.New("the size of a recorded claim is not a plain quantity")
	}
	return s.quantity.UnmarshalJSON(data)
}

// BytesOf reads a size that a chart wrote. It returns zero for one that no claim has.
func BytesOf(size string) int64 {
	if !plainSize.MatchString(size) {
		return 0
	}
	quantity, _ := resource.ParseQuantity(size)
	return quantity.Value()
}
