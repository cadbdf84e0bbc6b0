package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

type s3Store struct {
	bucket string
	// payer is empty unless the user accepts the charges of a Requester Pays bucket.
	payer types.RequestPayer
	// client is replaced when S3 reports that the bucket is in another region.
	client atomic.Pointer[s3.Client]
}

func openS3(ctx context.Context, bucket string, query url.Values) (store, error) {
	awsConfig, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(query.Get("region")), config.WithDefaultRegion("us-east-1"),
		config.WithSharedConfigProfile(query.Get("profile")), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
			transport.MaxIdleConnsPerHost = maxIdleConnections
		})))
	if err != nil {
		return nil, err
	}
	if query.Get("anonymous") == "true" {
		awsConfig.Credentials = aws.AnonymousCredentials{}
	} else if _, err := awsConfig.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no AWS credentials; run `aws configure` or `aws sso login`, or set AWS_PROFILE: %w", err)
	}
	bucketStore := &s3Store{bucket: bucket}
	if query.Get("requester_pays") == "true" {
		bucketStore.payer = types.RequestPayerRequester
	}
	bucketStore.client.Store(s3.NewFromConfig(awsConfig, func(options *s3.Options) {
		options.Retryer = aws.NopRetryer{}
		if query.Has("endpoint") {
			options.BaseEndpoint = new(query.Get("endpoint"))
		}
		// S3-compatible servers rarely support virtual-hosted bucket addressing.
		options.UsePathStyle = options.BaseEndpoint != nil && !strings.Contains(*options.BaseEndpoint, ".amazonaws.com")
		if query.Has("use_path_style") {
			options.UsePathStyle = query.Get("use_path_style") == "true"
		}
	}))
	return bucketStore, nil
}

func (s *s3Store) listPage(ctx context.Context, prefix, delimiter, token string) (page listingPage, err error) {
	client := s.client.Load()
	response, err := client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket: &s.bucket, Prefix: nilIfEmpty(prefix), Delimiter: nilIfEmpty(delimiter), ContinuationToken: nilIfEmpty(token),
		RequestPayer: s.payer,
	})
	if err != nil {
		return page, s.convertError(err, client)
	}
	for _, object := range response.Contents {
		page.objects = append(page.objects, objectMetadata{
			key:      aws.ToString(object.Key),
			size:     aws.ToInt64(object.Size),
			modified: aws.ToTime(object.LastModified),
			version:  aws.ToString(object.ETag),
		})
	}
	for _, directory := range response.CommonPrefixes {
		page.prefixes = append(page.prefixes, aws.ToString(directory.Prefix))
	}
	if aws.ToBool(response.IsTruncated) {
		page.nextToken = aws.ToString(response.NextContinuationToken)
		if page.nextToken == "" {
			return page, errors.New("the server returned a truncated listing without a continuation token")
		}
	}
	return page, nil
}

func (s *s3Store) getObject(ctx context.Context, key string, offset int64) (*objectBody, error) {
	client := s.client.Load()
	response, err := client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &s.bucket, Key: &key, Range: nilIfEmpty(formatRangeHeader(offset)), RequestPayer: s.payer,
	})
	if err != nil {
		return nil, s.convertError(err, client)
	}
	metadata := objectMetadata{
		key:      key,
		size:     *cmp.Or(response.ContentLength, new(int64(-1))),
		modified: aws.ToTime(response.LastModified),
		version:  aws.ToString(response.ETag),
	}
	return &objectBody{response.Body, metadata, response.ContentRange != nil}, nil
}

// convertError reduces an SDK error to a [statusError]. If the response specifies another
// region, it switches the client to that region for the next attempt, as the AWS CLI does and
// the SDK does not.
func (s *s3Store) convertError(err error, client *s3.Client) error {
	response, hasResponse := errors.AsType[*smithyhttp.ResponseError](err)
	if !hasResponse || response.Response == nil || response.Response.Response == nil ||
		response.Response.StatusCode < http.StatusMultipleChoices {
		return err
	}
	if region := response.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && region != client.Options().Region {
		s.client.Store(s3.New(client.Options(), func(options *s3.Options) { options.Region = region }))
		return fmt.Errorf("the bucket is in the region %s", region)
	}
	statusErr := &statusError{status: response.Response.StatusCode, mayBeRequesterPays: s.payer == ""}
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		statusErr.code, statusErr.message = apiErr.ErrorCode(), apiErr.ErrorMessage()
	}
	return statusErr
}
