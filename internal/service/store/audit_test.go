package store

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestAuditLogRecordsCommittedChangesAndIsAppendOnly(t *testing.T) {
	database, err := Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	ctx := WithActor(t.Context(), Actor{User: "tester", Request: "POST /new"})
	putOIDCUser := func(identity string, role Role) error {
		return database.Update(WithActor(ctx, Actor{User: "tester"}), func(tx *Tx) error {
			_, err := tx.PutOIDCUser(identity, "oidc:name", role)
			return err
		})
	}
	setState := func(tx *Tx) error {
		tx.SetState("key", []byte("value"))
		return nil
	}
	err = errors.Join(database.Update(t.Context(), setState), database.Update(ctx, setState),
		putOIDCUser("denied", ""), putOIDCUser("first", RoleAdmin), putOIDCUser("first", RoleAdmin), putOIDCUser("first", RoleViewer))
	if err != nil {
		t.Fatal(err)
	}
	if err := putOIDCUser("second", RoleAdmin); !errors.Is(err, ErrInvalid) {
		t.Errorf("another identity with the same name: error %v, expected ErrInvalid", err)
	}
	if err := putOIDCUser("first", ""); err != nil {
		t.Fatal(err)
	}
	_ = database.Update(ctx, func(*Tx) error { return ErrInvalid })
	for _, statement := range []string{"DELETE FROM audit", "UPDATE audit SET user = ''"} {
		if _, err := database.writer.ExecContext(ctx, statement); err == nil || !strings.Contains(err.Error(), "append-only") {
			t.Errorf("%s: error %v, expected a refusal", statement, err)
		}
	}
	page, err := database.ListAuditEntries(ctx, AuditQuery{User: "tester", Limit: MaxLimit})
	var actual []string
	for _, entry := range page.Entries {
		actual = append(actual, entry.Action+" "+entry.Target)
	}
	expected := []string{"user.revoke oidc:name", "user.update oidc:name", "user.add oidc:name", "api.request POST /new"}
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("entries %q, error %v; expected %q", actual, err, expected)
	}
}
