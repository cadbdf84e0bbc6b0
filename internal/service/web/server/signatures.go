package server

import (
	"net/http"

	"github.com/flowsieve/flowsieve/internal/detect/signature"
	"github.com/flowsieve/flowsieve/internal/finding"
	"github.com/flowsieve/flowsieve/internal/service/matching"
	"github.com/flowsieve/flowsieve/internal/service/store"
)

// signatureAPI serves the threat lists or the rule files, according to kind.
type signatureAPI struct {
	service Service
	kind    finding.Kind
}

func (a signatureAPI) listFiles(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, map[string][]matching.File{"files": emptyIfNil(a.service.ListSignatureFiles(a.kind))})
}

func (a signatureAPI) getFile(w http.ResponseWriter, r *http.Request) error {
	for _, file := range a.service.ListSignatureFiles(a.kind) {
		if file.Name == r.PathValue("name") {
			return writeJSON(w, http.StatusOK, signatureFileBody{file.Name, string(file.Text)})
		}
	}
	return store.ErrNotFound
}

type signatureFileBody struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func (a signatureAPI) decodeFile(r *http.Request) (signature.File, error) {
	body, err := decodeJSONBody[signatureFileBody](r)
	return signature.File{Kind: a.kind, Name: body.Name, Text: []byte(body.Text)}, err
}

func (a signatureAPI) saveFile(w http.ResponseWriter, r *http.Request) error {
	file, err := a.decodeFile(r)
	if err != nil {
		return err
	}
	if err := a.service.SaveSignatureFile(r.Context(), file); err != nil {
		return err
	}
	return a.listFiles(w, r)
}

func (a signatureAPI) previewFile(w http.ResponseWriter, r *http.Request) error {
	file, err := a.decodeFile(r)
	if err != nil {
		return err
	}
	preview, err := a.service.PreviewSignatureFile(r.Context(), file)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, preview)
}

func (a signatureAPI) removeFile(w http.ResponseWriter, r *http.Request) error {
	if err := a.service.RemoveSignatureFile(r.Context(), a.kind, r.PathValue("name")); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
