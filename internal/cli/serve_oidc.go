package cli

import (
	"github.com/spf13/pflag"

	"github.com/flowsieve/flowsieve/internal/service/web/auth"
)

// oidcSecretEnvVar holds the OIDC client secret, which a flag would expose in the process list.
const oidcSecretEnvVar = "FLOWSIEVE_OIDC_CLIENT_SECRET"

func registerOIDCFlags(flags *pflag.FlagSet, settings *auth.OIDCSettings) {
	flags.StringVar(&settings.Issuer, "oidc-issuer", "", "sign users in with the OpenID Connect provider at this `URL`")
	flags.StringVar(&settings.ClientID, "oidc-client-id", "", "OIDC client `id`; the secret, if any, is $"+oidcSecretEnvVar)
	flags.StringArrayVar(&settings.RoleMappings, "oidc-role", nil,
		"role `mapping` VALUE=ROLE for a value of the role claim; users without a role are denied (repeatable)")
	flags.StringVar(&settings.RoleClaim, "oidc-role-claim", "groups", "ID token `claim` that --oidc-role matches")
	flags.StringVar(&settings.NameClaim, "oidc-name-claim", "email", "ID token `claim` that names the user")
	flags.StringArrayVar(&settings.Scopes, "oidc-scope", []string{"email", "profile"}, "OIDC `scope` to request besides openid (repeatable)")
}
