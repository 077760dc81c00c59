# An image that holds sonde and nothing else: docker build -f Containerfile -t sonde .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/sonde ./cmd/sonde && mkdir -m 1777 /out/tmp

FROM scratch
COPY --from=build /out/ /
ENV PATH=/
ENTRYPOINT ["/sonde"]
