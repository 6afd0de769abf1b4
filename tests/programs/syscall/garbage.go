// A client and a server that make much garbage, so that the collector's threads keep meeting theirs.
package main

import (
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"
)

var kept [64][][]byte

func litter() int {
	pieces := make([][]byte, 100)
	for index := range pieces {
		pieces[index] = make([]byte, 16+rand.Intn(4000))
	}
	place := rand.Intn(len(kept))
	kept[place] = pieces
	return place
}

func main() {
	debug.SetGCPercent(10)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(reply, litter())
	}))
	answers := make(chan string)
	for range 4 {
		go func() {
			for range 3 {
				litter()
				response, err := http.Get("http://" + listener.Addr().String())
				if err != nil {
					panic(err)
				}
				body, _ := io.ReadAll(response.Body)
				answers <- string(body)
			}
		}()
	}
	for range 12 {
		fmt.Print(<-answers, " ")
	}
	time.Sleep(time.Minute)
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
	fmt.Println("collected:", statistics.NumGC > 2)
}
