package auth

import (
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"
)

// maxSecretCount is the number of secrets that a secretStore keeps per user. Beyond it, the
// user's secret that expires first is evicted.
const maxSecretCount = 100

// secretStore maps random, expiring secrets to user IDs.
type secretStore struct {
	now    func() time.Time
	mu     sync.Mutex
	grants map[secretHash]grant
}

type grant struct {
	userID int64
	expiry time.Time
}

func (g grant) isExpired(now time.Time) bool { return !now.Before(g.expiry) }

func (s *secretStore) issueSecret(userID int64, ttl time.Duration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.grants == nil {
		s.grants = make(map[secretHash]grant)
	}
	maps.DeleteFunc(s.grants, func(_ secretHash, existingGrant grant) bool { return existingGrant.isExpired(s.now()) })
	userKeys := slices.DeleteFunc(slices.Collect(maps.Keys(s.grants)), func(key secretHash) bool { return s.grants[key].userID != userID })
	if len(userKeys) >= maxSecretCount {
		delete(s.grants, slices.MinFunc(userKeys, func(left, right secretHash) int {
			return s.grants[left].expiry.Compare(s.grants[right].expiry)
		}))
	}
	secret := rand.Text()
	s.grants[hashSecret(secret)] = grant{userID, s.now().Add(ttl)}
	return secret
}

func (s *secretStore) findUserID(secret string) (userID int64, isValid bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	foundGrant := s.grants[hashSecret(secret)]
	return foundGrant.userID, !foundGrant.isExpired(s.now())
}

// consumeSecret removes secret, and reports whether it was valid.
func (s *secretStore) consumeSecret(secret string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := hashSecret(secret)
	defer delete(s.grants, key)
	return !s.grants[key].isExpired(s.now())
}
