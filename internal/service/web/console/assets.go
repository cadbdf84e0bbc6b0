package console

import (
	"embed"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/flowsieve/flowsieve/internal/output/page"
)

// assetFiles include uPlot 1.6.32, unchanged from its npm package, with its licence.
//
//go:embed assets
var assetFiles embed.FS

// mediaTypes is explicit because the system's MIME table can be wrong for JavaScript.
var mediaTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
	".txt": "text/plain; charset=utf-8",
}

// loadAssets returns the content of each asset, keyed by file name.
var loadAssets = sync.OnceValue(func() map[string]string {
	files := map[string]string{"report.css": page.StyleSheet()}
	entries, _ := fs.ReadDir(assetFiles, "assets") // reading embedded files cannot fail
	for _, entry := range entries {
		text, _ := fs.ReadFile(assetFiles, "assets/"+entry.Name())
		files[entry.Name()] = strings.ReplaceAll(string(text), "\r", "")
	}
	return files
})

// getAssetVersion returns a hash of all assets. It is part of their URLs, so browsers can cache
// them indefinitely.
var getAssetVersion = sync.OnceValue(func() string {
	hash := xxh3.New()
	for _, name := range slices.Sorted(maps.Keys(loadAssets())) {
		fmt.Fprint(hash, name, loadAssets()[name])
	}
	return fmt.Sprintf("%016x", hash.Sum64())
})

func formatAssetPath(name string) string { return "/assets/" + getAssetVersion() + "/" + name }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	text, isFound := loadAssets()[r.PathValue("name")]
	if !isFound || r.PathValue("edition") != getAssetVersion() {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(r.PathValue("name"))])
	w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	_, _ = io.WriteString(w, text) // fails only if the client disconnected
}
