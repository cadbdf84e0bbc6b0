package auth

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// OIDCSettings configures sign-in through an OpenID Connect provider. An empty Issuer disables it.
type OIDCSettings struct {
	Issuer   string
	ClientID string
	// ClientSecret is empty for a public client.
	ClientSecret string
	// Scopes are requested in addition to openid.
	Scopes []string
	// NameClaim and RoleClaim are names of ID token claims.
	NameClaim, RoleClaim string
	// RoleMappings have the form VALUE=ROLE, where VALUE is a value of RoleClaim.
	RoleMappings []string
}

// Validate returns an error if the settings are incomplete or would send credentials unencrypted.
func (s OIDCSettings) Validate() error {
	if s.Issuer == "" && s.ClientID == "" && len(s.RoleMappings) == 0 {
		return nil
	}
	if s.Issuer == "" || s.ClientID == "" || len(s.RoleMappings) == 0 {
		return errors.New("OIDC requires --oidc-issuer, --oidc-client-id and at least one --oidc-role")
	}
	issuer, err := url.Parse(s.Issuer)
	if err != nil || issuer.Host == "" || issuer.Scheme != "https" && (issuer.Scheme != "http" || !configfile.IsLoopback(issuer.Hostname())) {
		return fmt.Errorf("--oidc-issuer: %q is not an https URL", s.Issuer)
	}
	for _, mapping := range s.RoleMappings {
		_, _, err := parseRoleMapping(mapping)
		if err != nil {
			return fmt.Errorf("--oidc-role: %w", err)
		}
	}
	return nil
}

// parseRoleMapping splits at the last equals sign, because an LDAP group name contains some.
func parseRoleMapping(mapping string) (claimValue string, role store.Role, err error) {
	index := strings.LastIndexByte(mapping, '=')
	if index <= 0 {
		return "", "", fmt.Errorf("%q is not VALUE=ROLE, such as security-team=analyst", mapping)
	}
	role, err = configfile.ParseChoice(mapping[index+1:], "a role", store.Roles())
	return mapping[:index], role, err
}

// findRole returns the highest role that claims map to, or "" if there is none.
func (s OIDCSettings) findRole(claims map[string]any) (highestRole store.Role) {
	values, isList := claims[s.RoleClaim].([]any)
	if !isList {
		values = []any{claims[s.RoleClaim]}
	}
	for _, mapping := range s.RoleMappings {
		claimValue, role, err := parseRoleMapping(mapping)
		if err == nil && slices.Contains(values, any(claimValue)) && !highestRole.Includes(role) {
			highestRole = role
		}
	}
	return highestRole
}
