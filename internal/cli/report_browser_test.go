package cli_test

import (
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/flowsieve/flowsieve/internal/testutil/sample"
)

// The printable area of Letter paper within the report's margins, in CSS pixels.
const printWidth, printHeight = 710, 950

// openReport runs flowsieve with args, and opens its report.
func openReport(t *testing.T, args ...string) browser {
	tab := openBrowser(t)
	path := filepath.Join(t.TempDir(), "report.html")
	mustRunCommand(t, append(args, "--report", path)...)
	tab.runActions(chromedp.Navigate("file://" + filepath.ToSlash(path)))
	return tab
}

func (b browser) emulatePrint() {
	b.t.Helper()
	if _, err := chromedp.Call(b.tabCtx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: "print"}); err != nil {
		b.t.Fatal(err)
	}
	b.runActions(chromedp.EmulateViewport(printWidth, printHeight))
}

func TestScanReportInBrowser(t *testing.T) {
	t.Run("generated", func(t *testing.T) {
		log := generateWebLog(generatedLogStart, 5000) + generateSteadyFlood(generatedLogStart.Add(time.Hour))
		checkScanReport(openReport(t, "scan", mustWriteFile(t, "conn.log", log)), "10.0.0.5")
	})
	t.Run("IoT-23", func(t *testing.T) {
		checkScanReport(openReport(t, "scan", sample.Path(t, "data/iot-23/34-1.conn.log.gz")), "192.168.1.195")
	})
}

func checkScanReport(tab browser, floodSource string) {
	tab.waitUntil(`text("main .card h3") === "Summary" && text("main .card + .card").includes("What to do first")`)
	tab.waitUntil(`!/latent/i.test(document.body.textContent)`)
	tab.waitUntil(`[...document.querySelectorAll(".incident")].every((card) => card.textContent.includes("Next steps"))`)
	tab.waitUntil(`[...document.querySelectorAll(".incident")].filter((card) => card.querySelector("strong").textContent.includes("Flood"))
		.map((card) => card.querySelector(".command").textContent.endsWith("--host %s")).reduce((a, b) => a && b)`, floodSource)
	tab.waitUntil(`[...document.querySelectorAll("figcaption")].every(({ children }) =>
		new Set([...children].map((entry) => entry.textContent)).size === children.length)`)
	tab.checkNoOverflow()

	tab.emulatePrint()
	tab.waitUntil(`document.documentElement.scrollWidth <= %d`, printWidth)
	height, err := chromedp.Run(tab.tabCtx, chromedp.Evaluate[float64](`document.documentElement.scrollHeight`))
	if err != nil {
		tab.t.Fatal(err)
	}
	pdf, err := chromedp.Run(tab.tabCtx, chromedp.PrintToPDF())
	if err != nil {
		tab.t.Fatal(err)
	}
	const minPageFill = 0.85
	pageCount := len(regexp.MustCompile(`/Type /Page\b`).FindAll(pdf, -1))
	if maxCount := int(math.Ceil(height / printHeight / minPageFill)); pageCount == 0 || pageCount > maxCount {
		tab.t.Errorf("%.0f px print on %d pages, expected at most %d", height, pageCount, maxCount)
	}
}

func TestEvaluationReportOf39ClassesFitsInBrowser(t *testing.T) {
	const classCount = 39
	var table strings.Builder
	table.WriteString("duration,bytes,label\n")
	for i := range 40 * classCount {
		label := fmt.Sprint("a-rather-long-attack-name-", i%classCount)
		if i%classCount == 0 {
			label = "benign"
		}
		fmt.Fprintf(&table, "%d,%d,%s\n", i%classCount*10+i%13, i*7%100, label)
	}
	tablePath := mustWriteFile(t, "flows.csv", table.String())
	modelPath := filepath.Join(t.TempDir(), "forest.model")
	mustRunCommand(t, "train", tablePath, "--method", "forest", "--classes", "label", "--epochs", "5", "-o", modelPath)
	tab := openReport(t, "eval", tablePath, "--model", modelPath)
	const fits = `((matrix) => matrix.tBodies[0].rows.length === 39 && matrix.offsetWidth <= matrix.parentNode.clientWidth &&
		matrix.getBoundingClientRect().right <= innerWidth)(document.querySelector(".heat"))`
	tab.waitUntil(fits)
	tab.checkNoOverflow()
	tab.emulatePrint()
	tab.waitUntil(fits)
}
