package expiry

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"iter"
	"net/url"
	"strings"
	"time"
)

// passwords yields the parts of a value that a client would present. It goes by content, because
// Docker configs and git credentials are stored under many keys. A token that merely stands
// somewhere in a text, such as an example in a script, is not one of them.
func passwords(value []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		value = bytes.TrimSpace(bytes.TrimPrefix(value, []byte("\ufeff")))
		switch {
		case bytes.HasPrefix(value, []byte("{")):
			dockerPasswords(value, yield)
		case bytes.HasPrefix(value, []byte("http")):
			gitPasswords(value, yield)
		default:
			yield(strings.TrimPrefix(string(value), "Bearer "))
		}
	}
}

type dockerLogin struct {
	Auth          []byte `json:"auth"` // "user:password" in base64
	Password      string `json:"password"`
	IdentityToken string `json:"identitytoken"`
	RegistryToken string `json:"registrytoken"`
}

func dockerPasswords(value []byte, yield func(string) bool) {
	// Errors are dropped: a malformed entry must not hide the others, which are decoded all the same.
	var config struct {
		Auths map[string]dockerLogin `json:"auths"`
	}
	_ = json.Unmarshal(value, &config)
	if config.Auths == nil {
		_ = json.Unmarshal(value, &config.Auths) // The older .dockercfg has no wrapper.
	}
	for _, login := range config.Auths {
		_, password, _ := strings.Cut(string(login.Auth), ":")
		candidates := []string{strings.TrimSpace(password), login.Password, login.IdentityToken, login.RegistryToken}
		for _, candidate := range candidates {
			if !yield(candidate) {
				return
			}
		}
	}
}

func gitPasswords(value []byte, yield func(string) bool) {
	for line := range bytes.FieldsSeq(value) {
		if !bytes.ContainsRune(line, '@') {
			continue
		}
		if address, err := url.Parse(string(line)); err == nil {
			password, _ := address.User.Password()
			if !yield(password) || !yield(address.User.Username()) {
				return
			}
		}
	}
}

// jwtClaims gives the middle part of a signed JWT. Every header starts with `{"`, which is "eyJ".
func jwtClaims(text string) (string, bool) {
	if !strings.HasPrefix(text, "eyJ") || strings.Count(text, ".") != 2 {
		return "", false
	}
	return strings.Split(text, ".")[1], true
}

func expiryClaim(encoded string) (time.Time, bool) {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return time.Time{}, false
	}
	var claims struct {
		Exp float64 `json:"exp"`
	}
	// No later time can be written in a status.
	const endOfYear9999 = 253402300799
	if json.Unmarshal(decoded, &claims) != nil || claims.Exp <= 0 || claims.Exp > endOfYear9999 {
		return time.Time{}, false
	}
	return time.Unix(int64(claims.Exp), 0).UTC(), true
}
