package agentconn

import (
	"bytes"
	"net/http"
	"sync"
	"testing"

	"github.com/fasthttp/websocket"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestWritersOfASocketTakeTurns(t *testing.T) {
	const writers, rounds = 4, 50
	message := func(writer byte) []byte { return bytes.Repeat([]byte{writer}, proto.MaxFrame) }
	whole := make(chan int, 1)
	a := serve(t, func(w http.ResponseWriter, r *http.Request) {
		count := 0
		defer func() { whole <- count }()
		ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer ws.Close()
		for ; count < writers*rounds; count++ {
			if _, got, _ := ws.ReadMessage(); len(got) == 0 || !bytes.Equal(got, message(got[0])) {
				return
			}
		}
	})
	socket, err := unlimited.Dial(t.Context(), a.Agent, probe)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	var group sync.WaitGroup
	for writer := range byte(writers) {
		group.Go(func() {
			for range rounds {
				if err := socket.Write(message(writer)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	if got := <-whole; got != writers*rounds {
		t.Errorf("%d messages arrived whole, want %d", got, writers*rounds)
	}
}
