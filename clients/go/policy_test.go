package rollcall_test

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"rollcall.example/rollcall"
	"rollcall.example/rollcall/internal/testbed"
)

// allowedBy matches what a policy's resources match, where * spans slashes as in IAM.
func allowedBy(t *testing.T, file string) *regexp.Regexp {
	t.Helper()
	data, err := os.ReadFile(testbed.RepoPath("infra", file))
	testbed.Must(t, err)
	var policy struct{ Statement []struct{ Resource []string } }
	testbed.Must(t, json.Unmarshal(data, &policy))

	var resources []string
	for _, statement := range policy.Statement {
		resources = append(resources, statement.Resource...)
	}
	pattern := strings.NewReplacer("API_ARN/", "", "CLUSTER_NAME", testbed.Cluster, "*", ".*", "?", ".").Replace(strings.Join(resources, "|"))
	return regexp.MustCompile("^(" + pattern + ")$")
}

func TestPoliciesAllowEveryReadAndOnlyOneClustersMarks(t *testing.T) {
	read, mark := allowedBy(t, "controller-read.json"), allowedBy(t, "controller-mark.json")
	repair, observer := allowedBy(t, "repair-policy.json"), allowedBy(t, "observer-policy.json")
	client := clientOver(t, func(request *http.Request) (*http.Response, error) {
		resource := request.Method + request.URL.Path
		isRead := !strings.HasSuffix(resource, "/marks") && !strings.Contains(resource, "/clusters/")
		expectEqual(t, "the read policy allows "+resource, read.MatchString(resource), isRead)
		expectEqual(t, "the mark policy allows "+resource, mark.MatchString(resource), isRead || resource == "POST/v1/clusters/prod/marks")
		expectEqual(t, "the repair policy allows "+resource, repair.MatchString(resource), resource == "POST/v1/clusters/prod/repairs")
		if !isRead {
			expectEqual(t, "the observer's policy allows "+resource, observer.MatchString(resource), resource == "POST/v1/clusters/prod/notes")
		}
		return reply(http.StatusForbidden, "")
	})

	for _, err := range callEveryRoute(t.Context(), client) {
		expectErr(t, err, rollcall.ErrForbidden)
	}
	_, err := client.Mark(t.Context(), rollcall.MarkRequest{IDs: []string{someID}, By: "test", Cluster: "prod-2"})
	expectErr(t, err, rollcall.ErrForbidden)
}
