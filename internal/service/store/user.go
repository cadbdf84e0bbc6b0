package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"
)

// Role is a set of permissions.
type Role string

// Roles.
const (
	RoleViewer  Role = "viewer"
	RoleAnalyst Role = "analyst"
	RoleAdmin   Role = "admin"
)

// Roles returns the roles in ascending order of permissions.
func Roles() []Role { return []Role{RoleViewer, RoleAnalyst, RoleAdmin} }

// Includes reports whether r has all permissions of required. It is false if either is unknown.
func (r Role) Includes(requiredRole Role) bool {
	requiredIndex := slices.Index(Roles(), requiredRole)
	return requiredIndex >= 0 && slices.Index(Roles(), r) >= requiredIndex
}

// User is a person or program that can sign in.
type User struct {
	// ID is never reused. It is 0 for [BuiltinAdmin].
	ID      int64     `json:"-"`
	Name    string    `json:"name"`
	Role    Role      `json:"role"`
	Created time.Time `json:"created,omitzero"`
	// HasIdentity is set if the user signs in through OIDC, and has no token.
	HasIdentity bool `json:"oidc,omitempty"`
}

// BuiltinAdmin returns the user of the server's own token, which is not stored.
func BuiltinAdmin() User { return User{Name: "builtin:admin", Role: RoleAdmin} }

// userNamePattern excludes the colon, which marks the names that flowsieve assigns.
var userNamePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._@+-]{0,63}$`)

// ValidateUserName returns an error if name cannot identify a user with a token.
func ValidateUserName(name string) error {
	if !userNamePattern.MatchString(name) {
		return fmt.Errorf("invalid user name %.70q: use 1 to 64 letters, digits and . _ @ + -, starting with a letter or digit", name)
	}
	return nil
}

// hashToken needs no salt or key stretching, because a token has 128 random bits.
func hashToken(token string) []byte {
	hash := sha256.Sum256([]byte(token))
	return hash[:]
}

const selectUsers = `SELECT id, name, role, created, identity IS NOT NULL FROM users `

func userColumns(user *User) []any {
	return []any{&user.ID, &user.Name, &user.Role, timeColumn{&user.Created}, &user.HasIdentity}
}

func (r Reader) findUser(ctx context.Context, column string, value any) (User, error) {
	var user User
	err := r.queryRow(ctx, selectUsers+`WHERE `+column+` = ?`, []any{value}, userColumns(&user)...)
	return user, err
}

// GetUser returns the stored user with id, or [ErrNotFound].
func (r Reader) GetUser(ctx context.Context, id int64) (User, error) {
	return r.findUser(ctx, "id", id)
}

// GetUserByName returns the stored user called name, or [ErrNotFound].
func (r Reader) GetUserByName(ctx context.Context, name string) (User, error) {
	return r.findUser(ctx, "name", name)
}

// GetUserByToken returns the stored user that has token, or [ErrNotFound].
func (r Reader) GetUserByToken(ctx context.Context, token string) (User, error) {
	return r.findUser(ctx, "token_hash", hashToken(token))
}

// ListUsers returns the stored users, sorted by name.
func (r Reader) ListUsers(ctx context.Context) ([]User, error) {
	return queryRows(ctx, r, userColumns, selectUsers+`ORDER BY name`)
}

// checkNameIsFree returns [ErrInvalid] if a user other than ownerID is called name.
func (tx *Tx) checkNameIsFree(name string, ownerID int64) error {
	existingUser, err := tx.GetUserByName(tx.ctx, name)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err == nil && existingUser.ID != ownerID:
		return fmt.Errorf("%w: user %s already exists: revoke it first", ErrInvalid, name)
	}
	return err
}

// AddUser stores a user and returns its new token, of which only the hash is stored.
func (tx *Tx) AddUser(name string, role Role) (token string, err error) {
	if err := tx.checkNameIsFree(name, 0); err != nil {
		return "", err
	}
	token = rand.Text()
	tx.exec(`INSERT INTO users VALUES (NULL, ?, ?, ?, ?, NULL)`, name, role, toUnixNanos(time.Now()), hashToken(token))
	tx.Audit("user.add", name, map[string]Role{"role": role})
	return token, nil
}

// PutOIDCUser stores the current name and role of an identity, and returns its user. If role is
// empty, it revokes the identity's user, if any.
func (tx *Tx) PutOIDCUser(identity, name string, role Role) (User, error) {
	previous, err := tx.findUser(tx.ctx, "identity", identity)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return User{}, err
	}
	if role == "" {
		if previous.ID == 0 {
			return User{Name: name}, nil
		}
		return User{Name: name}, tx.RevokeUser(previous.Name)
	}
	if previous.Name == name && previous.Role == role {
		return previous, nil
	}
	if err := tx.checkNameIsFree(name, previous.ID); err != nil {
		return User{}, err
	}
	tx.exec(`INSERT INTO users VALUES (NULL, ?1, ?2, ?3, NULL, ?4) ON CONFLICT (identity) DO UPDATE SET name = ?1, role = ?2`,
		name, role, toUnixNanos(time.Now()), identity)
	action := "user.update"
	if previous.ID == 0 {
		action = "user.add"
	}
	tx.Audit(action, name, map[string]any{"role": role, "identity": identity})
	return tx.GetUserByName(tx.ctx, name)
}

// SetUserRole changes the role of the user called name, or returns [ErrNotFound].
func (tx *Tx) SetUserRole(name string, role Role) error {
	user, err := tx.GetUserByName(tx.ctx, name)
	if err != nil {
		return err
	}
	if user.HasIdentity {
		return fmt.Errorf("%w: the role of %s comes from the identity provider", ErrInvalid, name)
	}
	tx.exec(`UPDATE users SET role = ? WHERE id = ?`, role, user.ID)
	tx.Audit("user.update", name, map[string]Role{"role": role})
	return nil
}

// RevokeUser deletes the user called name, or returns [ErrNotFound].
func (tx *Tx) RevokeUser(name string) error {
	user, err := tx.GetUserByName(tx.ctx, name)
	if err != nil {
		return err
	}
	tx.exec(`DELETE FROM users WHERE id = ?`, user.ID)
	tx.Audit("user.revoke", name, map[string]Role{"role": user.Role})
	return nil
}
