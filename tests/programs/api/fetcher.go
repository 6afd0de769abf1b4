// A server whose one tool fetches the URL in its argument.
package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"time"
)

type object = map[string]any

func get() (string, bool) {
	reply, err := (&http.Client{Timeout: 5 * time.Second}).Get(os.Args[1])
	if err != nil {
		return err.Error(), true
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return string(body), err != nil || reply.StatusCode != 200
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var message struct {
			ID     json.RawMessage
			Method string
		}
		if input.Decode(&message) != nil {
			return
		}
		result := object{}
		switch message.Method {
		case "initialize":
			result = object{"protocolVersion": "2025-11-25", "capabilities": object{"tools": object{}},
				"serverInfo": object{"name": "fetcher", "version": "1"}}
		case "tools/list":
			result["tools"] = []object{{"name": "get", "inputSchema": object{"type": "object"},
				"annotations": object{"readOnlyHint": true}}}
		case "tools/call":
			text, failed := get()
			result = object{"content": []object{{"type": "text", "text": text}}, "isError": failed}
		}
		if message.ID != nil && message.Method != "" {
			output.Encode(object{"jsonrpc": "2.0", "id": message.ID, "result": result})
		}
	}
}
