package transport

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/flowsieve/flowsieve/internal/base/atomicfile"
)

// SensorRegistry holds the coordinator's keys and its sensors' public keys. They are stored as
// files, so that a command can change them while the coordinator runs.
type SensorRegistry struct {
	directory   string
	coordinator Credentials
	certificate tls.Certificate
}

// RegisteredSensor is a sensor's registry entry. It contains no secret.
type RegisteredSensor struct {
	Name      string `json:"-"`
	PublicKey string `json:"key"`
	InPool    bool   `json:"pool,omitempty"`
}

const (
	registryDirectoryName = "bus"
	sensorFileSuffix      = ".json"
)

// OpenSensorRegistry opens the registry in dataDirectory, generating keys on first use.
func OpenSensorRegistry(dataDirectory string) (*SensorRegistry, error) {
	registry := &SensorRegistry{directory: filepath.Join(dataDirectory, registryDirectoryName)}
	if err := os.MkdirAll(registry.sensorDirectory(), 0o700); err != nil {
		return nil, err
	}
	seed, err := readOrCreateSecret(filepath.Join(registry.directory, "centre.key"), newSeed)
	if err != nil {
		return nil, err
	}
	keyPair, err := readOrCreateSecret(filepath.Join(registry.directory, "broker.pem"), newCertificate)
	if err != nil {
		return nil, err
	}
	registry.coordinator.Seed = string(seed)
	_, keyErr := registry.coordinator.publicKey()
	registry.certificate, err = tls.X509KeyPair(keyPair, keyPair)
	if err := errors.Join(keyErr, err); err != nil {
		return nil, fmt.Errorf("corrupt keys in %s: %w", registry.directory, err)
	}
	return registry, nil
}

func (r *SensorRegistry) sensorDirectory() string { return filepath.Join(r.directory, "sensors") }

func (r *SensorRegistry) sensorPath(name string) string {
	return filepath.Join(r.sensorDirectory(), name+sensorFileSuffix)
}

// CoordinatorCredentials returns the credentials of the coordinator's account.
func (r *SensorRegistry) CoordinatorCredentials() Credentials { return r.coordinator }

// Add registers a sensor and returns its credentials. Only the public key is stored.
func (r *SensorRegistry) Add(name string, inPool bool) (Credentials, error) {
	if err := ValidateSensorName(name); err != nil {
		return Credentials{}, err
	}
	seed, err := newSeed()
	if err != nil {
		return Credentials{}, err
	}
	credentials := Credentials{Name: name, InPool: inPool, Seed: string(seed), BrokerCertificate: r.certificate.Certificate[0]}
	key, err := credentials.publicKey()
	if err != nil {
		return Credentials{}, err
	}
	data, _ := json.Marshal(RegisteredSensor{PublicKey: key, InPool: inPool})
	err = atomicfile.WriteSecret(r.sensorPath(name), data)
	if errors.Is(err, fs.ErrExist) {
		return credentials, fmt.Errorf("sensor %s already exists; to issue new credentials, remove it first", name)
	} else if err != nil {
		return credentials, err
	}
	// The file has no secret, and the coordinator must be able to read it even if root created it.
	return credentials, os.Chmod(r.sensorPath(name), 0o644)
}

// Remove revokes a sensor's credentials.
func (r *SensorRegistry) Remove(name string) error {
	if err := ValidateSensorName(name); err != nil {
		return err
	}
	err := os.Remove(r.sensorPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no sensor %s in %s", name, filepath.Dir(r.directory))
	}
	return err
}

// ListSensors returns the registered sensors, sorted by name.
func (r *SensorRegistry) ListSensors() ([]RegisteredSensor, error) {
	entries, err := os.ReadDir(r.sensorDirectory())
	if err != nil {
		return nil, err
	}
	var sensors []RegisteredSensor
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), sensorFileSuffix)
		if !ok || ValidateSensorName(name) != nil {
			continue
		}
		data, err := os.ReadFile(r.sensorPath(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		sensor := RegisteredSensor{Name: name}
		if json.Unmarshal(data, &sensor) != nil || !nkeys.IsValidPublicUserKey(sensor.PublicKey) {
			return nil, fmt.Errorf("%s is corrupt; remove the sensor and add it again", r.sensorPath(name))
		}
		sensors = append(sensors, sensor)
	}
	return sensors, nil
}

// ReadRegisteredSensors is [SensorRegistry.ListSensors] for the registry in dataDirectory, which it does not create.
func ReadRegisteredSensors(dataDirectory string) ([]RegisteredSensor, error) {
	registry := SensorRegistry{directory: filepath.Join(dataDirectory, registryDirectoryName)}
	return registry.ListSensors()
}

func readOrCreateSecret(path string, generate func() ([]byte, error)) ([]byte, error) {
	if data, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	data, err := generate()
	if err != nil {
		return nil, err
	}
	if err := atomicfile.WriteSecret(path, data); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path) // another process may have created the file first
}

// newCertificate returns a self-signed certificate and its key as PEM. Sensors pin it, so it
// names no host and never expires (RFC 5280, 4.1.2.5).
func newCertificate() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "flowsieve centre"},
		NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), NotBefore: time.Unix(0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	privateKey, err := x509.MarshalPKCS8PrivateKey(key)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateKey})...), err
}
