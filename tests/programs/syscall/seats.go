// A stdio server that books seats. Without the argument `repaired`, it checks a seat long before it
// takes it.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

type object = map[string]any

type request struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments struct{ Seat string }
	}
}

var (
	booking, state, output sync.Mutex
	seats                  []string
)

func text(text string, isError bool) object {
	return object{"content": []object{{"type": "text", "text": text}}, "isError": isError}
}

func booked() []string {
	state.Lock()
	defer state.Unlock()
	return slices.Clone(seats)
}

func book(seat string) object {
	if slices.Contains(os.Args, "repaired") {
		booking.Lock()
		defer booking.Unlock()
	}
	if slices.Contains(booked(), seat) {
		return text("that seat is taken", true)
	}
	time.Sleep(time.Millisecond)
	state.Lock()
	defer state.Unlock()
	seats = append(seats, seat)
	return text("booked", false)
}

func answer(call request) (string, object) {
	switch call.Method + " " + call.Params.Name {
	case "initialize ":
		info := object{"name": "seats", "version": "1"}
		return "result", object{"protocolVersion": "2025-11-25", "capabilities": object{"tools": object{}}, "serverInfo": info}
	case "ping ":
		return "result", object{}
	case "tools/list ":
		seat := object{"type": "object", "properties": object{"seat": object{"type": "string"}}, "required": []string{"seat"}}
		count := object{"name": "count", "inputSchema": object{"type": "object"}, "annotations": object{"readOnlyHint": true}}
		return "result", object{"tools": []object{{"name": "book", "inputSchema": seat}, count}}
	case "tools/call book":
		return "result", book(call.Params.Arguments.Seat)
	case "tools/call count":
		return "result", text(fmt.Sprint(len(booked()), " seats are booked"), false)
	}
	return "error", object{"code": -32601, "message": "no such method or tool"}
}

func main() {
	var running sync.WaitGroup
	defer running.Wait()
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<26)
	for lines.Scan() {
		var call request
		if json.Unmarshal(lines.Bytes(), &call) != nil || call.ID == nil {
			continue
		}
		running.Go(func() {
			member, value := answer(call)
			output.Lock()
			defer output.Unlock()
			json.NewEncoder(os.Stdout).Encode(object{"jsonrpc": "2.0", "id": call.ID, member: value})
		})
	}
}
