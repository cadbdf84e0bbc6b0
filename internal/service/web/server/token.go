package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/atomicfile"
)

const (
	// TokenEnvVar is the environment variable that overrides the token file.
	TokenEnvVar = "FLOWSIEVE_TOKEN"
	// TokenFileName is the name of the token file in the data directory.
	TokenFileName = "token"

	// minExposedTokenLength makes brute force infeasible on a non-loopback address.
	minExposedTokenLength = 16
)

// LoadOrCreateToken returns the token from the environment, or else from the token file in
// dataDir. If there is none, it generates one and writes it with mode 0600.
func LoadOrCreateToken(dataDir string, getenv func(string) string) (string, error) {
	if token := strings.TrimSpace(getenv(TokenEnvVar)); token != "" {
		return token, nil
	}
	path := filepath.Join(dataDir, TokenFileName)
	storedBytes, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("reading the token: %w", err)
	}
	if token := strings.TrimSpace(string(storedBytes)); token != "" {
		return token, nil
	}
	token := rand.Text()
	if err := writePrivateFile(path, token+"\n"); err != nil {
		return "", fmt.Errorf("storing the token: %w", err)
	}
	return token, nil
}

// writePrivateFile atomically writes text to path with mode 0600.
func writePrivateFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.WriteFile(path, []byte(text), 0o600)
}
