// Package document decodes custom resources member by member. What we have no use for is
// then never decoded, and a member that the Go type refuses spoils no other.
package document

import (
	"encoding/json"
	"maps"
	"slices"

	kjson "sigs.k8s.io/json"
)

// Document is a JSON object whose members are valid, and not decoded yet.
type Document map[string]json.RawMessage

// Remove takes a member out of a section.
func (d Document) Remove(section, member string) {
	if members := d.Section(section); members[member] != nil {
		delete(members, member)
		d[section] = members.encode()
	}
}

// encode is json.Marshal without its scan of each member, which has been found valid before.
func (d Document) encode() []byte {
	size := len("{}")
	for name, value := range d {
		size += len(name) + len(value) + len(`"":,`)
	}
	text := append(make([]byte, 0, size), '{')
	for name, value := range d {
		if len(text) > 1 {
			text = append(text, ',')
		}
		quoted, _ := json.Marshal(name) // No string fails.
		text = append(append(append(text, quoted...), ':'), value...)
	}
	return append(text, '}')
}

func decode[T any](d Document) (*T, bool) {
	value := new(T)
	return value, kjson.UnmarshalCaseSensitivePreserveInts(d.encode(), value) == nil
}

// Decode gives the document as a T. If T refuses some members, it gives the rest, and the
// paths of those that it left out. They have names from T alone, and none of a user's text.
func Decode[T any](d Document) (value *T, refused []string) {
	if value, ok := decode[T](d); ok {
		return value, nil
	}
	sound := Document{}
	for _, name := range slices.Sorted(maps.Keys(d)) {
		if _, ok := decode[T](Document{name: d[name]}); ok {
			sound[name] = d[name]
			continue
		}
		section := d.Section(name)
		if _, ok := decode[T](Document{name: []byte("{}")}); !ok || section == nil {
			refused = append(refused, name)
			continue
		}
		for _, member := range slices.Sorted(maps.Keys(section)) {
			if _, ok := decode[T](Document{name: Document{member: section[member]}.encode()}); !ok {
				refused = append(refused, name+"."+member)
				delete(section, member)
			}
		}
		sound[name] = section.encode()
	}
	value, _ = decode[T](sound) // Each member that is left has passed by itself.
	return value, refused
}
