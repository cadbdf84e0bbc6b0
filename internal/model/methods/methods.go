// Package methods lists the training methods, and trains and loads models by method name.
package methods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/flowsieve/flowsieve/internal/base/configfile"
	"github.com/flowsieve/flowsieve/internal/model"
	"github.com/flowsieve/flowsieve/internal/model/auto"
	"github.com/flowsieve/flowsieve/internal/model/autoencoder"
	"github.com/flowsieve/flowsieve/internal/model/cnn"
	"github.com/flowsieve/flowsieve/internal/model/forest"
	"github.com/flowsieve/flowsieve/internal/model/mlstm"
	"github.com/flowsieve/flowsieve/internal/model/rbf"
	"github.com/flowsieve/flowsieve/internal/table"
)

// Default is the method used when none is named.
const Default = "auto"

// All returns every method.
func All() []model.Method {
	return []model.Method{
		auto.Method,
		autoencoder.Method,
		cnn.Method,
		forest.Method,
		mlstm.Method,
		rbf.Method,
	}
}

// Names returns the name of every method.
func Names() []string { return configfile.FormatChoices(All()) }

// Find returns the method called name, ignoring case, or the default method if name is empty.
func Find(name string) (model.Method, error) {
	return configfile.ParseChoice(cmp.Or(name, Default), "a method", All())
}

// Train fits a model by the method options.Method.
func Train(ctx context.Context, data *table.Table, options model.Options) (*model.Model, error) {
	method, err := Find(options.Method)
	if err != nil {
		return nil, err
	}
	return method.Train(ctx, data, options)
}

// Load reads a model file of any method.
func Load(path string) (*model.Model, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the model %s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	trainedModel, err := model.Read(file, All())
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", path, err, suggestFix(err))
	}
	return trainedModel, nil
}

func suggestFix(err error) string {
	switch {
	case errors.Is(err, model.ErrCorrupt):
		return "; copy it again, or train a new one"
	case errors.Is(err, model.ErrUnsupportedVersion):
		return "; upgrade, or train a new one"
	}
	return "; name a file that train wrote"
}
