# From the root of the repository: docker build -f deploy/Dockerfile -t weft .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /weft ./cmd/weft

# It has the C library, which a GPU's driver needs, and the certificates for the hub. NVIDIA's runtime brings the driver.
FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /weft /weft
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["/weft"]
