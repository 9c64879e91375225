package document

import (
	"bytes"
	"encoding/json"
)

// Section gives a member that is an object, or else nil. It shares the member's bytes.
//
// encoding/json would check and copy them all over again, which takes as long as to decode what we mean to leave out.
func (d Document) Section(name string) Document {
	text := bytes.TrimSpace(d[name])
	if !bytes.HasPrefix(text, []byte("{")) {
		return nil
	}
	section, depth := Document{}, 0
	var key string
	// start is where the key, and then the value, of the present member begins.
	for i, start := 0, 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i = endOfString(text, i)
		case c == '{', c == '[':
			depth++
		case depth > 1 && (c == '}' || c == ']'):
			depth--
		case depth > 1:
		case c == ':':
			key, start = unquote(bytes.TrimSpace(text[start:i])), i+1
		case (c == ',' || c == '}') && start > 1:
			section[key], start = bytes.TrimSpace(text[start:i]), i+1
		}
	}
	return section
}

// endOfString finds the quote that closes the one at start.
func endOfString(text []byte, start int) int {
	i := start + 1
	for ; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i
}

func unquote(quoted []byte) (text string) {
	if len(quoted) >= len(`""`) && !bytes.ContainsRune(quoted, '\\') {
		return string(quoted[1 : len(quoted)-1])
	}
	_ = json.Unmarshal(quoted, &text) // A Document's members are valid.
	return text
}
