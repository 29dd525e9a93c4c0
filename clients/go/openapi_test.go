package rollcall_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"rollcall.example/rollcall"
	"rollcall.example/rollcall/internal/testbed"
)

// description is as much of docs/openapi.json as these tests read.
type description struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]schema }
}

type operation struct {
	Parameters  []struct{ Name, In string }
	RequestBody body
	Responses   map[string]body
}

type body struct {
	Content map[string]struct{ Schema schema }
}

func (b body) schema() schema { return b.Content["application/json"].Schema }

type schema struct {
	Ref                  string `json:"$ref"`
	Type                 any    // a name, or a name and "null"
	Format               string
	Enum                 []string
	AllOf, OneOf         []schema
	Items                *schema
	Properties           map[string]schema
	AdditionalProperties json.RawMessage
}

func readDescription(t *testing.T) (api description) {
	t.Helper()
	data, err := os.ReadFile(testbed.RepoPath("docs", "openapi.json"))
	testbed.Must(t, err)
	testbed.Must(t, json.Unmarshal(data, &api))
	return api
}

// sample returns a value of the schema in which every field is set.
func (d description) sample(s schema) any {
	if name, ok := strings.CutPrefix(s.Ref, "#/components/schemas/"); ok {
		return d.sample(d.Components.Schemas[name])
	}
	if len(s.OneOf) > 0 {
		return d.sample(s.OneOf[len(s.OneOf)-1]) // null and empty variants come first
	}
	if names, ok := s.Type.([]any); ok {
		s.Type = names[0]
	}
	switch {
	case s.Format == "date-time":
		return "2026-06-09T17:13:02.118Z"
	case s.Type == "string":
		return someID
	case s.Type == "boolean":
		return true
	case s.Type == "integer":
		return 7.0
	case s.Type == "array":
		return []any{d.sample(*s.Items)}
	default:
		return d.sampleObject(s)
	}
}

func (d description) sampleObject(s schema) map[string]any {
	object := map[string]any{}
	for _, part := range s.AllOf {
		maps.Copy(object, d.sample(part).(map[string]any))
	}
	for name, property := range s.Properties {
		object[name] = d.sample(property)
	}
	var values schema
	if json.Unmarshal(s.AdditionalProperties, &values) == nil {
		object["tier"] = d.sample(values)
	}
	return object
}

// undescribed returns the fields of a request that its sample lacks.
func undescribed(sent, sample any) (fields []string) {
	switch sent := sent.(type) {
	case []any:
		return undescribed(sent[0], sample.([]any)[0])
	case map[string]any:
		for name, value := range sent {
			if described, ok := sample.(map[string]any)[name]; ok {
				fields = append(fields, undescribed(value, described)...)
			} else {
				fields = append(fields, name)
			}
		}
	}
	return fields
}

// Only the agent and the command have a use for these.
var routesLeftOut = []string{
	"POST /v1/clusters/{cluster}/recoveries", "POST /v1/clusters/{cluster}/rehearsals", "GET /v1/instances/{id}/console",
}

func TestClientMatchesTheAPIDescription(t *testing.T) {
	api := readDescription(t)
	var described []string
	for path, operations := range api.Paths {
		for method, operation := range operations {
			if route := strings.ToUpper(method) + " " + path; strings.HasPrefix(path, "/v1/") && !slices.Contains(routesLeftOut, route) {
				described = append(described, route)
				t.Run(route, func(t *testing.T) { checkRoute(t, api, route, operation) })
			}
		}
	}
	expectEqual(t, "routes", slices.Sorted(maps.Keys(routes(t.Context(), nil))), slices.Sorted(slices.Values(described)))
}

func checkRoute(t *testing.T, api description, route string, operation operation) {
	t.Helper()
	sample := api.sample(operation.Responses["200"].schema())
	var sent *http.Request
	call, ok := routes(t.Context(), clientOver(t, func(request *http.Request) (*http.Response, error) {
		sent = request
		return replyJSON(sample)
	}))[route]
	if !ok {
		t.Fatal("the client lacks this route")
	}
	result, err := call()
	testbed.Must(t, err)

	// A field that Go lacks is lost on the way through, and one that only Go has appears.
	encoded, err := json.Marshal(result)
	testbed.Must(t, err)
	var kept any
	testbed.Must(t, json.Unmarshal(encoded, &kept))
	expectEqual(t, "reply", kept, sample)

	expectEqual(t, "request line", sent.Method+" "+sent.URL.Path, strings.NewReplacer("{id}", someID, "{cluster}", testbed.Cluster).Replace(route))
	var parameters []string
	for _, parameter := range operation.Parameters {
		if parameter.In == "query" {
			parameters = append(parameters, parameter.Name)
		}
	}
	expectEqual(t, "query parameters", slices.Sorted(maps.Keys(sent.URL.Query())), slices.Sorted(slices.Values(parameters)))
	if sent.Method == http.MethodPost {
		var request any
		testbed.Must(t, json.NewDecoder(sent.Body).Decode(&request))
		expectEqual(t, "undescribed request fields", undescribed(request, api.sample(operation.RequestBody.schema())), nil)
	}
}

func TestConstantsMatchTheAPIDescription(t *testing.T) {
	schemas := readDescription(t).Components.Schemas
	expectEnum(t, schemas["Reason"],
		rollcall.ReasonInvalidID, rollcall.ReasonUnsupported, rollcall.ReasonTerminated, rollcall.ReasonNotFound,
		rollcall.ReasonShuttingDown, rollcall.ReasonGroupTerminating, rollcall.ReasonWarmPool, rollcall.ReasonMarked,
		rollcall.ReasonPresent, rollcall.ReasonNeverSeen)
	expectEnum(t, schemas["NoticeKind"],
		rollcall.NoticeSpotInterruption, rollcall.NoticeCapacityReservationInterruption,
		rollcall.NoticeRebalanceRecommendation, rollcall.NoticeScheduledChange)
	expectEnum(t, schemas["Refusal"], rollcall.RefusalOtherCluster)
}

func expectEnum[T ~string](t *testing.T, described schema, constants ...T) {
	t.Helper()
	var values []string
	for _, constant := range constants {
		values = append(values, string(constant))
	}
	expectEqual(t, "constants", values, described.Enum, cmpopts.SortSlices(strings.Compare))
}
