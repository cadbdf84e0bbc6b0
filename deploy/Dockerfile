# From the repository's root: docker build -f deploy/Dockerfile -t flowsieve .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/flowsieve ./cmd/flowsieve && mkdir /out/empty

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/flowsieve /usr/local/bin/flowsieve
# A new volume takes the owner of the folder that it is mounted on.
COPY --from=build --chown=nonroot:nonroot /out/empty /data
COPY --from=build --chown=nonroot:nonroot /out/empty /credentials
WORKDIR /data
VOLUME /data
ENTRYPOINT ["/usr/local/bin/flowsieve"]
CMD ["--help"]
