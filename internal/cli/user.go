package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

func newUserCommand(term *terminal) *cobra.Command {
	var dataDir, roleName string
	addCommand := &cobra.Command{
		Use:   "add NAME --role ROLE",
		Short: "Add a user, and print its token",
		Long: "Add prints the new user's token once. Only its hash is stored.\n" +
			"A viewer reads, an analyst also triages and suppresses, and an admin can do everything.",
		Example: "  flowsieve user add analyst-1 --role analyst --data /var/lib/flowsieve",
		Args:    requireUserName,
		RunE: func(command *cobra.Command, args []string) error {
			return addUser(command.Context(), term, dataDir, strings.ToLower(args[0]), roleName)
		},
	}
	addCommand.Flags().StringVar(&roleName, "role", "", "the user's `role`: viewer, analyst or admin")
	listCommand := &cobra.Command{
		Use:     "list",
		Short:   "List the users",
		Example: "  flowsieve user list --data /var/lib/flowsieve",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return listUsers(command.Context(), term, dataDir) },
	}
	revokeCommand := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Revoke a user's token, and end its sessions",
		Example: "  flowsieve user revoke analyst-1 --data /var/lib/flowsieve",
		Args:    requireUserName,
		RunE: func(command *cobra.Command, args []string) error {
			return revokeUser(command.Context(), term, dataDir, args[0])
		},
	}
	command := &cobra.Command{
		Use:     "user",
		Short:   "Manage the users of serve, also while it runs",
		Example: addCommand.Example,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageErrorf("a subcommand is required: add, list or revoke")
		},
	}
	for _, subcommand := range []*cobra.Command{addCommand, listCommand, revokeCommand} {
		subcommand.Flags().StringVar(&dataDir, "data", defaultDataDir, "data `directory` of serve")
		command.AddCommand(subcommand)
	}
	return command
}

func requireUserName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("exactly one user NAME is required")
	}
	return nil
}

// withLocalActor attributes the changes made with ctx to the operating system's user.
func withLocalActor(ctx context.Context) context.Context {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	return store.WithActor(ctx, store.Actor{User: "cli:" + name})
}

// openExistingStore fails if dataDir has no store, so that a typo does not create one.
func openExistingStore(ctx context.Context, dataDir string) (*store.Store, error) {
	if _, err := os.Stat(filepath.Join(dataDir, store.FileName)); err != nil {
		return nil, fmt.Errorf("--data must be the data directory of serve: %w", err)
	}
	return store.OpenShared(ctx, dataDir)
}

func addUser(ctx context.Context, term *terminal, dataDir, name, roleName string) error {
	role, err := configfile.ParseChoice(roleName, "a role", store.Roles())
	if err != nil {
		return usageErrorf("--role: %w", err)
	}
	if err := store.ValidateUserName(name); err != nil {
		return wrapUsageError(err)
	}
	database, err := store.OpenShared(ctx, dataDir)
	if err != nil {
		return err
	}
	defer database.Close()
	var token string
	err = database.Update(withLocalActor(ctx), func(tx *store.Tx) (err error) {
		token, err = tx.AddUser(name, role)
		return err
	})
	if err != nil {
		return err
	}
	term.printMessage("Added %s as %s in %s. The token is shown only once.", name, role, dataDir)
	_, err = fmt.Fprintln(term.stdout, token)
	return err
}

func listUsers(ctx context.Context, term *terminal, dataDir string) error {
	database, err := openExistingStore(ctx, dataDir)
	if err != nil {
		return err
	}
	defer database.Close()
	users, err := database.ListUsers(ctx)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(term.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tCREATED")
	for _, listedUser := range users {
		fmt.Fprintf(table, "%s\t%s\t%s\n", listedUser.Name, listedUser.Role, listedUser.Created.Format(time.RFC3339))
	}
	return table.Flush()
}

func revokeUser(ctx context.Context, term *terminal, dataDir, name string) error {
	database, err := openExistingStore(ctx, dataDir)
	if err != nil {
		return err
	}
	defer database.Close()
	if !strings.Contains(name, ":") { // only an OIDC subject has upper-case letters
		name = strings.ToLower(name)
	}
	err = database.Update(withLocalActor(ctx), func(tx *store.Tx) error { return tx.RevokeUser(name) })
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("user %.70q does not exist in %s: 'flowsieve user list' shows the names", name, dataDir)
	}
	if err == nil {
		term.printMessage("Revoked %s.", name)
	}
	return err
}
