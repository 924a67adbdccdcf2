package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// settings are the variables of huggingface_hub, with the same names and defaults.
type settings struct {
	endpoint  *url.URL
	cache     string
	tokenFile string // empty if there is no home to hold one
	offline   bool
	patience  time.Duration // how long a connection may stay silent
}

const defaultPatience = 10 * time.Second

func readSettings() (*settings, error) {
	address := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co")
	endpoint, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || endpoint.Host == "" {
		return nil, fmt.Errorf("HF_ENDPOINT is %q; expected an address such as https://huggingface.co", address)
	}
	s := &settings{
		endpoint:  endpoint,
		cache:     cmp.Or(pathIn("HF_HUB_CACHE"), pathIn("HUGGINGFACE_HUB_CACHE"), inHome("hub")),
		tokenFile: cmp.Or(pathIn("HF_TOKEN_PATH"), inHome("token")),
		offline:   isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		patience:  defaultPatience,
	}
	if s.cache == "" {
		return nil, errors.New("there is no home folder for the cache; set HF_HOME")
	}
	if text := os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"); text != "" {
		s.patience, err = time.ParseDuration(text + "s")
		if err != nil || s.patience < 0 {
			return nil, fmt.Errorf("HF_HUB_DOWNLOAD_TIMEOUT is %q; expected a number of seconds", text)
		}
		s.patience = cmp.Or(s.patience, defaultPatience)
	}
	return s, nil
}

// inHome returns a path in Hugging Face's folder, which is under ~/.cache on Windows and macOS too.
func inHome(name string) string {
	if home := pathIn("HF_HOME"); home != "" {
		return filepath.Join(home, name)
	}
	if cache := pathIn("XDG_CACHE_HOME"); cache != "" {
		return filepath.Join(cache, "huggingface", name)
	}
	if user, err := os.UserHomeDir(); err == nil {
		return filepath.Join(user, ".cache", "huggingface", name)
	}
	return ""
}

// pathIn returns a variable with a leading ~ and any $NAME that is set replaced.
func pathIn(variable string) string {
	path := os.Getenv(variable)
	if path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		if user, err := os.UserHomeDir(); err == nil {
			path = user + path[1:]
		}
	}
	return os.Expand(path, func(name string) string { return cmp.Or(os.Getenv(name), "$"+name) })
}

func isTrue(text string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(text))
}

// token returns the user's token, or "" if there is none.
func (s *settings) token() (string, error) {
	if isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		return "", nil
	}
	token := strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if token != "" || s.tokenFile == "" {
		return token, nil
	}
	text, err := os.ReadFile(s.tokenFile)
	// In a home that several users share, the token is readable only by its owner.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return "", nil
	}
	return strings.TrimSpace(string(text)), err
}
