package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// azureParameters are the query parameters that flowsieve interprets. In a query with "sig", all
// other parameters form a shared access signature.
var azureParameters = []string{"anonymous", "endpoint", "storage_account"}

type azureStore struct{ client *container.Client }

func openAzure(ctx context.Context, name string, query url.Values) (store, error) {
	containerClient, err := newAzureClient(ctx, name, query)
	return azureStore{containerClient}, err
}

// newAzureClient configures a client from query, falling back to the Azure CLI's environment
// variables.
func newAzureClient(ctx context.Context, name string, query url.Values) (*container.Client, error) {
	options := &container.ClientOptions{
		ClientOptions: azcore.ClientOptions{Transport: httpClient, Retry: policy.RetryOptions{MaxRetries: -1}},
	}
	connectionString := os.Getenv("AZURE_STORAGE_CONNECTION_STRING")
	if connectionString != "" && len(query) == 0 {
		return container.NewClientFromConnectionString(connectionString, name, options)
	}
	defaultAccount := os.Getenv("AZURE_STORAGE_ACCOUNT")
	key := os.Getenv("AZURE_STORAGE_KEY")
	signature := os.Getenv("AZURE_STORAGE_SAS_TOKEN")
	account := cmp.Or(query.Get("storage_account"), defaultAccount)
	if account == "" && !query.Has("endpoint") {
		return nil, errors.New("no storage account; set AZURE_STORAGE_ACCOUNT, or storage_account=NAME in the URL's query")
	}
	if defaultAccount != "" && account != defaultAccount { // the environment's secrets belong to another account
		key = ""
		signature = ""
	}
	if query.Has("sig") {
		signatureQuery := maps.Clone(query)
		maps.DeleteFunc(signatureQuery, func(name string, _ []string) bool { return slices.Contains(azureParameters, name) })
		signature = signatureQuery.Encode()
	}
	endpoint := cmp.Or(query.Get("endpoint"), "https://"+url.PathEscape(account)+".blob.core.windows.net")
	rawURL := strings.TrimSuffix(endpoint, "/") + "/" + url.PathEscape(name)
	switch {
	case query.Get("anonymous") == "true":
		return container.NewClientWithNoCredential(rawURL, options)
	case signature != "":
		return container.NewClientWithNoCredential(rawURL+"?"+strings.TrimPrefix(signature, "?"), options)
	case key != "":
		credential, err := container.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, fmt.Errorf("AZURE_STORAGE_KEY: %w", err)
		}
		return container.NewClientWithSharedKeyCredential(rawURL, credential, options)
	case !strings.HasPrefix(rawURL, "https://"):
		return nil, errInsecureTransport
	}
	identity, err := azidentity.NewDefaultAzureCredential(nil)
	if err == nil {
		_, err = identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
	}
	if err != nil {
		return nil, fmt.Errorf("no Azure credentials; run `az login`, or set AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_KEY: %w", err)
	}
	return container.NewClient(rawURL, identity, options)
}

func (s azureStore) listPage(ctx context.Context, prefix, delimiter, token string) (page listingPage, err error) {
	var items []*container.BlobItem
	if delimiter == "" {
		options := &container.ListBlobsFlatOptions{Prefix: nilIfEmpty(prefix), Marker: nilIfEmpty(token)}
		response, err := s.client.NewListBlobsFlatPager(options).NextPage(ctx)
		if err != nil || response.Segment == nil {
			return page, cmp.Or(convertAzureError(err), errInvalidListing)
		}
		items = response.Segment.BlobItems
		page.nextToken = valueOrZero(response.NextMarker)
	} else {
		options := &container.ListBlobsHierarchyOptions{Prefix: nilIfEmpty(prefix), Marker: nilIfEmpty(token)}
		response, err := s.client.NewListBlobsHierarchyPager(delimiter, options).NextPage(ctx)
		if err != nil || response.Segment == nil {
			return page, cmp.Or(convertAzureError(err), errInvalidListing)
		}
		items = response.Segment.BlobItems
		page.nextToken = valueOrZero(response.NextMarker)
		for _, directory := range response.Segment.BlobPrefixes {
			page.prefixes = append(page.prefixes, valueOrZero(directory.Name))
		}
	}
	for _, item := range items {
		properties := valueOrZero(item.Properties)
		page.objects = append(page.objects, objectMetadata{
			key:      valueOrZero(item.Name),
			size:     valueOrZero(properties.ContentLength),
			modified: valueOrZero(properties.LastModified),
			version:  string(valueOrZero(properties.ETag)),
		})
	}
	return page, nil
}

func (s azureStore) getObject(ctx context.Context, key string, offset int64) (*objectBody, error) {
	response, err := s.client.NewBlobClient(key).DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset}})
	if err != nil {
		return nil, convertAzureError(err)
	}
	metadata := objectMetadata{
		key:      key,
		size:     *cmp.Or(response.ContentLength, new(int64(-1))),
		modified: valueOrZero(response.LastModified),
		version:  string(valueOrZero(response.ETag)),
	}
	return &objectBody{response.Body, metadata, response.ContentRange != nil}, nil
}

// convertAzureError reduces an SDK error, which includes the full response, to a [statusError].
func convertAzureError(err error) error {
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return &statusError{status: response.StatusCode, code: response.ErrorCode}
	}
	return err
}
