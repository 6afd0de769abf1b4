// A reverse proxy: proxy ADDRESS UPSTREAM.
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: proxy ADDRESS UPSTREAM")
	}
	upstream, err := url.Parse(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	origin := &url.URL{Scheme: upstream.Scheme, Host: upstream.Host}
	proxy := httputil.NewSingleHostReverseProxy(origin)
	proxy.FlushInterval = -1
	log.Fatal(http.ListenAndServe(os.Args[1], proxy))
}
