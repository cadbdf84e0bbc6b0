package flowsieve_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/flowsieve/flowsieve"
)

// The input is a port scan: one host probes 500 ports of another.
func ExampleScan() {
	var logs strings.Builder
	for port := 1; port <= 500; port++ {
		fmt.Fprintf(&logs, "2 123456789012 eni-0a1b 10.0.0.7 10.0.0.9 40000 %d 6 1 44 1767600000 1767600060 REJECT OK\n", port)
	}

	result, err := flowsieve.Scan(context.Background(), flowsieve.Input{Reader: strings.NewReader(logs.String())},
		flowsieve.ScanOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, incident := range result.Incidents {
		fmt.Println(incident.Kind, incident.Sources, incident.Targets, incident.Flows)
	}
	// Output: port-scan [10.0.0.7] [10.0.0.9] 500
}

// This example trains a model on a table of benign rows, then scores two rows in memory.
func ExampleTrain() {
	var csvText strings.Builder
	csvText.WriteString("requests,reply_size,service\n")
	for i := range 2000 {
		fmt.Fprintf(&csvText, "%d,%d,web\n", 5+i%7, 900+i%211)
	}

	model, err := flowsieve.Train(context.Background(), flowsieve.Input{Reader: strings.NewReader(csvText.String())},
		flowsieve.TrainOptions{Method: "autoencoder"})
	if err != nil {
		log.Fatal(err)
	}
	scores, err := model.NewScorer().Append(nil, []float32{
		1000, 8, flowsieve.Category("web"),
		2, 9000, flowsieve.Category("telnet"),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Features(), scores[0].Class, scores[1].Class)
	// Output: [reply_size requests service] benign unknown
}
