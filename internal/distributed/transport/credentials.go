package transport

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/nats-io/nkeys"
)

// Credentials holds the secrets with which a sensor or the coordinator connects.
type Credentials struct {
	// Name is the sensor's name. It is empty for the coordinator.
	Name string `json:"name"`
	// InPool is set if the sensor may consume the pool's work queue.
	InPool bool `json:"pool,omitempty"`
	// Seed is a private NKey. It signs the broker's challenge and is never sent.
	Seed string `json:"seed"`
	// BrokerCertificate is the DER certificate of the coordinator's embedded broker.
	BrokerCertificate []byte `json:"broker_certificate"`
}

// sensorNamePattern matches names that are valid as a subject token, an account name and a file
// name on every platform.
var sensorNamePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// ValidateSensorName returns an error if name does not match sensorNamePattern.
func ValidateSensorName(name string) error {
	if !sensorNamePattern.MatchString(name) {
		return fmt.Errorf("invalid sensor name %q: use up to 63 lower-case letters, digits, - and _, such as edge-1", name)
	}
	return nil
}

// Encode returns the content of a credentials file.
func (c Credentials) Encode() []byte {
	data, _ := json.MarshalIndent(c, "", "  ") // strings and bytes always encode
	return append(data, '\n')
}

// ReadCredentials reads a sensor's credentials file.
func ReadCredentials(path string) (Credentials, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Credentials{}, err
	}
	var credentials Credentials
	if json.Unmarshal(data, &credentials) == nil && ValidateSensorName(credentials.Name) == nil {
		if _, err := credentials.publicKey(); err == nil {
			return credentials, nil
		}
	}
	// The underlying error is omitted because it could quote a secret.
	return Credentials{}, fmt.Errorf("%s is not a sensor credentials file; create one with 'flowsieve sensor add'", path)
}

func (c Credentials) publicKey() (string, error) {
	keyPair, err := nkeys.FromSeed([]byte(c.Seed))
	if err != nil {
		return "", err
	}
	key, err := keyPair.PublicKey()
	if err == nil && !nkeys.IsValidPublicUserKey(key) {
		err = errors.New("the NKey is not a user key")
	}
	return key, err
}

func (c Credentials) sign(challenge []byte) ([]byte, error) {
	keyPair, err := nkeys.FromSeed([]byte(c.Seed))
	if err != nil {
		return nil, err
	}
	return keyPair.Sign(challenge)
}

func newSeed() ([]byte, error) {
	keyPair, err := nkeys.CreateUser()
	if err != nil {
		return nil, err
	}
	return keyPair.Seed()
}
