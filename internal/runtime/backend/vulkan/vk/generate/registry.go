package main

import (
	"encoding/xml"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// declaration is a struct's member, or a command's parameter or prototype.
type declaration struct {
	API    string `xml:"api,attr"`
	Values string `xml:"values,attr"`
	Type   string `xml:"type"`
	Name   string `xml:"name"`
	Source string `xml:",innerxml"`
}

type typeEntry struct {
	API      string        `xml:"api,attr"`
	Category string        `xml:"category,attr"`
	Name     string        `xml:"name,attr"`
	Alias    string        `xml:"alias,attr"`
	Defines  string        `xml:"name"`
	Base     string        `xml:"type"`
	Members  []declaration `xml:"member"`
}

type enumEntry struct {
	API       string `xml:"api,attr"`
	Name      string `xml:"name,attr"`
	Value     string `xml:"value,attr"`
	Bit       string `xml:"bitpos,attr"`
	Offset    *int   `xml:"offset,attr"`
	Extension int    `xml:"extnumber,attr"`
	Direction string `xml:"dir,attr"`
}

type commandEntry struct {
	API    string        `xml:"api,attr"`
	Proto  declaration   `xml:"proto"`
	Params []declaration `xml:"param"`
}

// registry is vk.xml, by C name.
type registry struct {
	types     map[string]typeEntry
	constants map[string]string // as Go expressions
	commands  map[string]commandEntry
}

func isVulkan(api string) bool {
	return api == "" || slices.Contains(strings.Split(api, ","), "vulkan")
}

func readRegistry(path string) (*registry, error) {
	var file struct {
		Types      []typeEntry    `xml:"types>type"`
		Enums      []enumEntry    `xml:"enums>enum"`
		Promoted   []enumEntry    `xml:"feature>require>enum"`
		Commands   []commandEntry `xml:"commands>command"`
		Extensions []struct {
			Number int         `xml:"number,attr"`
			Enums  []enumEntry `xml:"require>enum"`
		} `xml:"extensions>extension"`
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = xml.Unmarshal(data, &file)
	}
	if err != nil {
		return nil, err
	}
	r := &registry{map[string]typeEntry{}, map[string]string{}, map[string]commandEntry{}}
	for _, t := range file.Types {
		if isVulkan(t.API) {
			r.types[t.Name+t.Defines] = t
		}
	}
	for _, c := range file.Commands {
		if isVulkan(c.API) {
			r.commands[c.Proto.Name] = c
		}
	}
	r.addConstants(slices.Concat(file.Enums, file.Promoted), 0)
	for _, extension := range file.Extensions {
		r.addConstants(extension.Enums, extension.Number)
	}
	return r, nil
}

func (r *registry) addConstants(enums []enumEntry, extension int) {
	cToGo := strings.NewReplacer("(~0ULL)", "1<<64 - 1", "(~0U)", "1<<32 - 1")
	for _, e := range enums {
		switch {
		case !isVulkan(e.API):
		case e.Bit != "":
			r.constants[e.Name] = "1 << " + e.Bit
		case e.Value != "":
			r.constants[e.Name] = cToGo.Replace(e.Value)
		case e.Offset != nil:
			if e.Extension == 0 {
				e.Extension = extension
			}
			r.constants[e.Name] = e.Direction + strconv.Itoa(1e9+(e.Extension-1)*1000+*e.Offset)
		}
	}
}

var (
	markup      = regexp.MustCompile(`(?s)<comment>.*</comment>|<[^>]*>`)
	arrayLength = regexp.MustCompile(`\[(\w+)\]`)
)

// shape returns how many pointers deep a declaration is, and its length if it is an array.
func (r *registry) shape(d declaration) (pointers int, length string) {
	text := markup.ReplaceAllString(d.Source, "")
	if match := arrayLength.FindStringSubmatch(text); match != nil {
		length = match[1]
		if value, ok := r.constants[length]; ok {
			length = value
		}
	}
	return strings.Count(text, "*"), length
}
