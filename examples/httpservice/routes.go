package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/celery-headroom/headroom/celery"
)

type reportRequest struct {
	ID   int    `json:"report_id"`
	Lang string `json:"lang,omitempty"`
}

var render = celery.Define[reportRequest, string]("reports.render")

func routes(client *celery.Client) http.Handler {
	mux := http.NewServeMux()

	mux.HandleFunc("POST /reports", func(w http.ResponseWriter, r *http.Request) {
		var request reportRequest
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&request); err != nil {
			reply(w, http.StatusBadRequest, map[string]any{"error": err.Error()})
			return
		}
		result, err := render.Send(r.Context(), client, request)
		if failure, ok := errors.AsType[*celery.SendError](err); ok && failure.MaybeSent {
			// The task may run, so the caller should look before it asks again.
			reply(w, http.StatusGatewayTimeout, map[string]any{"id": failure.TaskID})
		} else if err != nil {
			unavailable(w, err)
		} else {
			reply(w, http.StatusAccepted, map[string]any{"id": result.ID})
		}
	})

	mux.HandleFunc("GET /reports/{id}", func(w http.ResponseWriter, r *http.Request) {
		state, err := client.Result(r.PathValue("id")).State(r.Context())
		if err != nil {
			unavailable(w, err)
			return
		}
		reply(w, http.StatusOK, map[string]any{"state": state.Name, "result": state.Info})
	})

	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		if err := client.Ping(r.Context()); err != nil {
			unavailable(w, err)
		}
	})
	return mux
}

func unavailable(w http.ResponseWriter, err error) {
	slog.Error("request failed", "error", err)
	reply(w, http.StatusServiceUnavailable, map[string]any{"error": "try again later"})
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have gone
}
