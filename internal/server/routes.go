package server

import (
	"net/http"
	"strings"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/metrics"
	"github.com/weft/weft/internal/server/openai"
	"github.com/weft/weft/internal/server/openinference"
	"github.com/weft/weft/internal/server/refusal"
)

func addRoutes(g *gate.Gate, figures *metrics.Metrics, version string) {
	openinference.AddRoutes(g, version)
	openai.AddRoutes(g)
	exposition := figures.Handler()
	serveMetrics := func(c *gate.Call) error {
		exposition.ServeHTTP(c, c.Request)
		return nil
	}
	g.Add(gate.Route{Pattern: "GET /metrics", IsProbe: true, Serve: serveMetrics, Refuse: refuse})
	g.Add(gate.Route{Pattern: "/", Name: "unknown", Serve: serveUnknown, Refuse: refuse})
}

func serveUnknown(c *gate.Call) error {
	return refusal.New(http.StatusNotFound, "there is no endpoint %.20s %.200s", c.Request.Method, c.Request.URL.Path)
}

// refuse answers in the protocol that the client seems to speak.
func refuse(c *gate.Call, err *refusal.Error) {
	if strings.HasPrefix(c.Request.URL.Path, "/v1/") {
		openai.Refuse(c, err)
	} else {
		openinference.Refuse(c, err)
	}
}
